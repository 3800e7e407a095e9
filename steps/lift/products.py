"""Finds the weights in a graph from elsewhere that no description covers, and the layers that they are in."""

from collections.abc import Iterable

import numpy as np
import onnx_ir as ir

from steps.model.tensor import Tensor
from steps.onnx.values import attribute, constant, operands
from steps.quant.groups import Group, Origin

_ORIGINS: dict[str | None, Origin] = {
    **dict.fromkeys(("LayerNormalization", "SkipLayerNormalization", "EmbedLayerNormalization"), "bounded"),
    **dict.fromkeys(("MultiHeadAttention", "Softmax"), "bounded"),
    **dict.fromkeys(("BiasGelu", "FastGelu", "Gelu", "Relu"), "rectified"),
    "Mul": "product",
}
_MOVES = {"Flatten", "Gather", "Reshape", "Slice", "Squeeze", "Transpose", "Unsqueeze"}
_ATTENTION = {"Softmax", "MultiHeadAttention", "Attention"}
# One after another: query, key and value; attention output; feed-forward in; feed-forward out.
_PRODUCTS_PER_LAYER = 4


def weight_of(node: ir.Node) -> ir.Value | None:
    """The constant float32 matrix of a product or a lookup, or the kernel of a convolution."""
    if node.op_type == "Conv" or (node.op_type == "MatMul" and constant(node.inputs[0]) is None):
        value = node.inputs[1]
    elif node.op_type == "Gather" and attribute(node, "axis", 0) == 0:
        value = node.inputs[0]
    else:
        value = node.inputs[2] if node.op_type == "EmbedLayerNormalization" else None
    array = constant(value)
    if array is None or array.dtype != np.float32 or not array.size:
        return None
    return value if array.ndim == 2 or node.op_type == "Conv" else None


def loose_groups(nodes: Iterable[ir.Node]) -> list[Group]:
    """The products and lookups among `nodes`. A node's name is its id."""
    found: dict[ir.Value | None, Group] = {}
    for node in nodes:
        if (weight := weight_of(node)) and weight.const_value is not None and node.op_type != "Conv":
            origin = _ORIGINS.get(_origin(node.inputs[0]), "other") if node.op_type == "MatMul" else None
            group = found.setdefault(node.inputs[0] if origin else weight, Group({}, origin))
            group.weights[node.name or ""] = Tensor.of(weight.const_value.numpy(), weight.name or "")
    return list(found.values())


def layers_by_depth(graph: ir.Graph) -> list[set[str]]:
    """The names of each layer's nodes. Exporters name them as they please, so the products before tell."""
    depths: dict[ir.Node | None, int] = {}
    for node in graph:
        before = max((depths.get(value.producer(), 0) for value in operands(node)), default=0)
        depths[node] = before + _is_product(node)
    starts = sorted({depths[node] for node in graph if node.op_type in _ATTENTION})
    return [
        {node.name or "" for node in graph if 0 <= depths[node] - start < _PRODUCTS_PER_LAYER}
        for start in starts
        if start + _PRODUCTS_PER_LAYER - 1 <= max(depths.values())  # Or it is a Softmax over a head's logits.
    ]


def _is_product(node: ir.Node) -> bool:
    is_kind = node.op_type in ("MatMul", "FusedMatMul", "Gemm", "Attention")
    return is_kind and constant(node.inputs[1]) is not None


def _origin(value: ir.Value | None) -> str | None:
    """The operator that computed these numbers. For attention's weighted sum, that of its weights."""
    while value is not None and (node := value.producer()) is not None:
        if node.op_type in _MOVES:
            value = node.inputs[0]
        elif node.op_type in ("MatMul", "FusedMatMul") and constant(node.inputs[1]) is None:
            return "Softmax" if _origin(node.inputs[0]) == "Softmax" else None
        else:
            return node.op_type if value.index() == 0 else None
    return None
