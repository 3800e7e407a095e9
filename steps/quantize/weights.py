"""Finds a graph's large weights: those of its linear layers, embedding tables and convolutions."""

from dataclasses import dataclass
from statistics import median
from typing import TypeVar

import numpy as np
import onnx_ir as ir

from steps.onnx.values import Array, attribute, constant

# A classifier's head or a table of positions saves next to nothing, and its error goes into every output.
_SMALL_LINEAR = 1 / 16  # Of the median linear layer.
_SMALL_TABLE = 1 / 20  # Of all weights.


@dataclass(frozen=True, eq=False)
class Weight:
    """A node with the float32 matrix that it reads."""

    node: ir.Node
    value: ir.Value
    matrix: Array

    @property
    def name(self) -> str:
        return self.node.name or ""


class Linear(Weight):
    """`input @ matrix`"""

    @property
    def input(self) -> ir.Value:
        source = self.node.inputs[0]
        assert source is not None
        return source

    def bias(self) -> tuple[Array, ir.Value]:
        """The constant that is added to the product, zero if there is none, and the value with it added."""
        product, width = self.node.outputs[0], self.matrix.shape[1]
        readers = product.consumers()
        add = readers[0] if len(readers) == 1 and not product.is_graph_output() else None
        if add and add.op_type == "Add" and add.graph is self.node.graph:
            for addend in map(constant, add.inputs):
                if addend is not None and addend.shape == (width,):
                    return addend, add.outputs[0]
        return np.zeros(width, np.float32), product


class Table(Weight):
    """`matrix[ids]`, by a Gather or as the word embedding of an EmbedLayerNormalization."""


class Kernel(Weight):
    """A convolution's."""


W = TypeVar("W", bound=Weight)
Group = tuple[Weight, ...]
"""Linear layers that read one input, or lookups in one table. They are quantized together."""


def grouped(weights: list[W]) -> list[tuple[W, ...]]:
    groups: dict[ir.Value, list[W]] = {}
    for weight in weights:
        groups.setdefault(weight.input if isinstance(weight, Linear) else weight.value, []).append(weight)
    return [tuple(group) for group in groups.values()]


def find_weights(graph: ir.Graph) -> list[Weight]:
    """The weights worth quantizing, in the graph's order."""
    found = [weight for node in graph if (weight := _weight_of(node))]
    linears = [weight.matrix.size for weight in found if isinstance(weight, Linear)]
    least: dict[type, float] = {
        Linear: _SMALL_LINEAR * median(linears or [0]),
        Table: _SMALL_TABLE * count_parameters(graph),
    }
    return [weight for weight in found if weight.matrix.size >= least.get(type(weight), 0)]


def count_parameters(graph: ir.Graph, dtype: ir.DataType = ir.DataType.FLOAT) -> int:
    tensors = [value.const_value for value in graph.initializers.values()]
    return sum(tensor.size for tensor in tensors if tensor is not None and tensor.dtype == dtype)


def _weight_of(node: ir.Node) -> Weight | None:
    kind: type[Weight]
    if node.op_type == "MatMul" and constant(node.inputs[0]) is None:
        kind, value = Linear, node.inputs[1]
    elif node.op_type == "Gather" and attribute(node, "axis", 0) == 0:
        kind, value = Table, node.inputs[0]
    elif node.op_type == "EmbedLayerNormalization":
        kind, value = Table, node.inputs[2]
    elif node.op_type == "Conv":
        kind, value = Kernel, node.inputs[1]
    else:
        return None
    matrix = constant(value)
    if value is None or matrix is None or matrix.dtype != np.float32 or not matrix.size:
        return None
    return kind(node, value, matrix) if matrix.ndim == 2 or kind is Kernel else None
