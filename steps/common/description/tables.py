"""Finds a graph's embedding tables, and the inputs that index them."""

from dataclasses import dataclass

import onnx_ir as ir

_KEEPS_INDICES = ("Identity", "Cast", "Squeeze", "Unsqueeze", "Reshape", "Flatten")
# paddle2onnx multiplies a table by a mask to clear its padding row.
_KEEPS_TABLE = ("Identity", "Cast", "Mul", "DequantizeLinear")


@dataclass(frozen=True)
class Table:
    name: str
    rows: int
    width: int
    input: str | None
    """None where the graph computes the indices."""


def embedding_tables(graph: ir.Graph) -> list[Table]:
    tables = []
    for node in graph:
        if node.op_type != "Gather" or node.attributes.get_int("axis", 0) != 0:
            continue
        data, indices = node.inputs
        assert data is not None
        assert indices is not None
        table, origin = _origin(data, _KEEPS_TABLE), _origin(indices, _KEEPS_INDICES)
        tensor = ir.convenience.get_const_tensor(table)
        if tensor is not None and len(tensor.shape) == 2:
            rows, width = tensor.shape.numpy()
            tables.append(
                Table(table.name or "", rows, width, origin.name if origin.is_graph_input() else None)
            )
    return tables


def _origin(value: ir.Value, through: tuple[str, ...]) -> ir.Value:
    while (node := value.producer()) is not None and node.op_type in through and node.inputs[0] is not None:
        value = node.inputs[0]
    return value
