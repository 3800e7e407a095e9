"""Finds a graph's embedding tables, and the inputs that index them."""

from dataclasses import dataclass

import onnx_ir as ir

_KEEPS_INDICES = ("Identity", "Cast", "Squeeze", "Unsqueeze", "Reshape", "Flatten")
# paddle2onnx multiplies a table by a mask to clear its padding row.
_KEEPS_TABLE = ("Identity", "Cast", "Mul", "DequantizeLinear")


@dataclass(frozen=True)
class EmbeddingTable:
    name: str
    rows: int
    width: int
    input: str | None
    """None where the graph computes the indices."""


def embedding_tables(graph: ir.Graph) -> list[EmbeddingTable]:
    tables = []
    for data, indices in (lookup for node in graph for lookup in _lookups(node)):
        if data is None:
            continue
        table, source = origin(data, _KEEPS_TABLE), indices and origin(indices, _KEEPS_INDICES)
        tensor = ir.convenience.get_const_tensor(table)
        if tensor is not None and len(tensor.shape) == 2:
            rows, width = tensor.shape.numpy()
            fed = source.name if source and source.is_graph_input() else None
            tables.append(EmbeddingTable(table.name or "", rows, width, fed))
    return tables


def _lookups(node: ir.Node) -> list[tuple[ir.Value | None, ir.Value | None]]:
    """Each table that a node reads, with its indices."""
    inputs = dict(enumerate(node.inputs))
    if node.op_type == "EmbedLayerNormalization":  # Words, positions and token types.
        return [(inputs.get(table), inputs.get(indices)) for table, indices in ((2, 0), (3, 8), (4, 1))]
    is_lookup = node.op_type == "Gather" and node.attributes.get_int("axis", 0) == 0
    return [(inputs[0], inputs[1])] if is_lookup else []


def origin(value: ir.Value, through: tuple[str, ...]) -> ir.Value:
    """Where a value comes from, following the first input of each op in `through`."""
    while (node := value.producer()) is not None and node.op_type in through and node.inputs[0] is not None:
        value = node.inputs[0]
    return value
