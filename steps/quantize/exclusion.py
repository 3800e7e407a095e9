"""Resolves `exclude` to nodes."""

from collections.abc import Sequence
from fnmatch import fnmatchcase

import onnx_ir as ir

from engine import StepError
from steps.onnx.values import constant, operands

WEIGHT_NAME = "weight_name"
"""In the `meta` of a node that replaced another: what that one's weight was called."""

_ATTENTION = {"Softmax", "MultiHeadAttention", "Attention"}
# One after another: query, key and value; attention output; feed-forward in; feed-forward out.
_PRODUCTS_PER_LAYER = 4
_EXAMPLES = 4


def excluded_nodes(
    graph: ir.Graph, patterns: Sequence[int | str], candidates: Sequence[ir.Node]
) -> set[ir.Node]:
    """The candidates that the patterns select. Each pattern must select one."""
    excluded: set[ir.Node] = set()
    for pattern in patterns:
        selected = _in_layer(graph, pattern) if isinstance(pattern, int) else _named(graph, pattern)
        if selected.isdisjoint(candidates):
            examples = ", ".join(str(node.name) for node in candidates[:_EXAMPLES])
            raise StepError(
                f'exclude: "{pattern}" matches nothing that would be quantized',
                hint=f"A pattern must match a whole name; * stands for any text. Some names: {examples}.",
                option="exclude",
            )
        excluded |= selected.intersection(candidates)
    return excluded


def _named(graph: ir.Graph, pattern: str) -> set[ir.Node]:
    def names(node: ir.Node) -> list[str]:
        weights = [value.name for value in operands(node) if value.is_initializer()]
        return list(filter(None, [node.name, node.meta.get(WEIGHT_NAME), *weights]))

    return {
        node for node in graph if any(name == pattern or fnmatchcase(name, pattern) for name in names(node))
    }


def _in_layer(graph: ir.Graph, number: int) -> set[ir.Node]:
    """Exporters name layers as they please, so a node's layer is told by how many products precede it."""
    depths: dict[ir.Node | None, int] = {}
    for node in graph:
        before = max((depths.get(value.producer(), 0) for value in operands(node)), default=0)
        depths[node] = before + _is_product(node)
    starts = sorted({depths[node] for node in graph if node.op_type in _ATTENTION})
    # A Softmax over a head's logits has no layer after it.
    starts = [start for start in starts if start + _PRODUCTS_PER_LAYER - 1 <= max(depths.values())]
    if not -len(starts) <= number < len(starts):
        raise StepError(
            f"exclude: there is no layer {number}; the model has {len(starts)} encoder layers",
            hint="Layers count from 0, and from -1 at the end. Other nodes go by a pattern on their name.",
            option="exclude",
        )
    return {node for node in graph if 0 <= depths[node] - starts[number] < _PRODUCTS_PER_LAYER}


def _is_product(node: ir.Node) -> bool:
    return (
        node.op_type in ("MatMul", "FusedMatMul", "Gemm", "Attention")
        and constant(node.inputs[1]) is not None
    )
