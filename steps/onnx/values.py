"""Small questions about the values and nodes of a graph."""

from collections.abc import Collection, Iterable, Iterator
from typing import Any

import numpy as np
import onnx_ir as ir

from steps.model.tensor import Array

_CONTAINER_MAKERS = {
    *("Optional", "SequenceConstruct", "SequenceEmpty", "SequenceErase", "SequenceInsert", "SequenceMap"),
    "SplitToSequence",
}


def constant(value: ir.Value | None) -> Array | None:
    """The content of an initializer, or None for any other value."""
    return None if value is None or value.const_value is None else value.const_value.numpy()


def element_type(value: ir.Value) -> np.dtype[Any]:
    """The declared type of a graph's input or output."""
    assert value.dtype is not None
    return value.dtype.numpy()


def attribute(node: ir.Node, name: str, default: Any = None) -> Any:
    return node.attributes[name].value if name in node.attributes else default


def operands(node: ir.Node) -> Iterator[ir.Value]:
    """All that a node reads, including what its subgraphs take from the graph around them."""
    yield from filter(None, node.inputs)
    for attr in node.attributes.values():
        if attr.type == ir.AttributeType.GRAPH:
            body = attr.as_graph()
            yield from (value for inner in body for value in operands(inner) if value.graph is not body)


def weighted_values(graph: ir.Graph) -> set[ir.Value]:
    """The weights, and the values whose content depends on any, unlike masks, positions and shapes."""
    weighted = {
        value
        for value in graph.initializers.values()
        if (tensor := value.const_value) is not None and tensor.dtype.is_floating_point() and tensor.size > 1
    }
    for node in graph:
        if node.op_type != "Shape" and weighted.intersection(operands(node)):
            weighted.update(node.outputs)
    return weighted


def makes_tensors(node: ir.Node) -> bool:
    return node.op_type not in _CONTAINER_MAKERS


def used_tensors(graph: ir.Graph) -> Iterator[ir.Value]:
    """The results of the graph's nodes that are tensors, and that something reads."""
    for node in graph:
        if makes_tensors(node):
            yield from (value for value in node.outputs if value.uses() or value.is_graph_output())


def upstream(outputs: Iterable[ir.Value], stop: Collection[ir.Value] = ()) -> list[ir.Node]:
    """The nodes that compute `outputs`, given the values in `stop`. Each comes after those that it reads."""
    ordered: dict[ir.Node, None] = {}
    entered: set[ir.Node] = set()
    pending = [(value, False) for value in reversed(list(outputs))]
    while pending:
        value, ready = pending.pop()
        node = value.producer()
        if node is None or value in stop:
            continue
        if ready:
            ordered[node] = None
        elif node not in entered:
            entered.add(node)
            pending.append((value, True))
            pending.extend((operand, False) for operand in reversed(list(operands(node))))
    return list(ordered)


def replace_value(old: ir.Value, new: ir.Value) -> None:
    """`new` takes over the name, type and readers of `old`."""
    name, old.name = old.name, f"{old.name}/replaced"
    new.name, new.type, new.shape = name, old.type, old.shape
    old.replace_all_uses_with(new, replace_graph_outputs=True)
