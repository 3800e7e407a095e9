"""Small questions about the values and nodes of a graph."""

from collections.abc import Collection, Iterable, Iterator
from typing import Any

import onnx_ir as ir
from numpy.typing import NDArray

Array = NDArray[Any]


def constant(value: ir.Value | None) -> Array | None:
    """The content of an initializer, or None for any other value."""
    return None if value is None or value.const_value is None else value.const_value.numpy()


def attribute(node: ir.Node, name: str, default: Any = None) -> Any:
    return node.attributes[name].value if name in node.attributes else default


def operands(node: ir.Node) -> Iterator[ir.Value]:
    """All that a node reads, including what its subgraphs take from the graph around them."""
    yield from filter(None, node.inputs)
    for attr in node.attributes.values():
        if attr.type == ir.AttributeType.GRAPH:
            body = attr.as_graph()
            yield from (value for inner in body for value in operands(inner) if value.graph is not body)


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
