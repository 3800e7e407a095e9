"""A graph's data flow, with the shape of each value as seen on two samples."""

import itertools
import math
from fractions import Fraction

import onnx_ir as ir

from steps.lift.sampler import Sampler
from steps.model.encoder import Axis, Given
from steps.model.tensor import Array
from steps.onnx.probe import Probe
from steps.onnx.values import attribute, constant, operands, upstream, used_tensors, weighted_values

PRODUCTS = {"MatMul", "FusedMatMul", "Gemm", "Einsum"}
_RESHAPES = {"Reshape", "Flatten", "Squeeze", "Unsqueeze", "Identity"}
# Distinct primes, so that a size shows which of them it is made of.
_SAMPLE_SIZES = ((2, 7), (3, 5))


class Mismatch(Exception):
    """The graph is not what was looked for. `at` is the value or node where that showed."""

    def __init__(self, at: ir.Value | ir.Node, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason
        self.where = label(at)


def label(at: ir.Value | ir.Node) -> str:
    node = at if isinstance(at, ir.Node) else at.producer()
    return f'{node.op_type} "{node.name}"' if node else f'"{at.name}"'


def is_reshape(node: ir.Node) -> bool:
    """Whether the node keeps a float32 tensor's elements and their order."""
    return node.op_type in _RESHAPES or (
        node.op_type == "Cast" and attribute(node, "to") == ir.DataType.FLOAT
    )


def argument(node: ir.Node, index: int = 0) -> ir.Value:
    value = node.inputs[index]
    assert value is not None
    return value


def source(value: ir.Value) -> ir.Value:
    """The value that this one is a reshaped view of."""
    while (node := value.producer()) and is_reshape(node):
        value = argument(node)
    return value


def made_by(value: ir.Value, *op_types: str) -> ir.Node | None:
    node = source(value).producer()
    return node if node and node.op_type in op_types else None


def expect(value: ir.Value, *op_types: str, role: str) -> ir.Node:
    if node := made_by(value, *op_types):
        return node
    raise Mismatch(source(value), f"expected {role}")


def either_way(node: ir.Node) -> list[tuple[ir.Value, ir.Value]]:
    """A binary node's operands, in each order that means the same."""
    left, right = argument(node, 0), argument(node, 1)
    return [(left, right), (right, left)] if node.op_type in ("Add", "Mul") else [(left, right)]


def scalar(value: ir.Value | None) -> float | None:
    array = constant(value)
    return float(array.item()) if array is not None and array.size == 1 else None


def readers(value: ir.Value) -> list[ir.Node]:
    """The nodes that read a value's content, and not just its shape."""
    return [node for node in value.consumers() if node.op_type != "Shape"]


def hidden_values(graph: ir.Graph) -> set[ir.Value]:
    """The values whose content comes from a product with weights. Embeddings and position biases do not."""
    weighted, hidden = weighted_values(graph), set[ir.Value]()
    for node in graph:
        sources = weighted if node.op_type in PRODUCTS else hidden
        if node.op_type != "Shape" and sources.intersection(operands(node)):
            hidden.update(node.outputs)
    return hidden


class Flow:
    def __init__(self, model: ir.Model, sampler: Sampler) -> None:
        self.model = model
        self.samples = [sampler.draw(sizes) for sizes in _SAMPLE_SIZES]
        self.order = {node: index for index, node in enumerate(model.graph)}
        self.hidden = hidden_values(model.graph)
        self.values: dict[Given, ir.Value] = {}
        """Those that a description refers to."""
        probe = Probe(model, [*model.graph.inputs, *used_tensors(model.graph)], summary=["Shape"])
        self._shapes = [probe(sample) for sample in self.samples]

    def given(self, value: ir.Value, per_token: bool = True) -> Given:
        self.values[given := Given(value.name or "", per_token)] = value
        return given

    def shape(self, value: ir.Value, sample: int = 0) -> tuple[int, ...]:
        if value.const_value is not None:
            return tuple(value.const_value.shape.numpy())
        return tuple(map(int, self._shapes[sample][value]))

    def size(self, value: ir.Value, sample: int = 0) -> int:
        return math.prod(self.shape(value, sample))

    def trace(self, values: list[ir.Value]) -> list[dict[ir.Value, Array]]:
        """The content of `values` on each sample."""
        return list(map(Probe(self.model, values), self.samples))

    def token_input(self, value: ir.Value) -> ir.Value:
        """The graph input that gives `value` its batch and sequence axes."""
        for read in itertools.chain([value], *map(operands, upstream([value]))):
            if read.is_graph_input() and len(self.shape(read)) > 1:
                return read
        raise Mismatch(value, "it comes from no input of the shape [batch, sequence]")

    def axes(self, value: ir.Value, tokens: ir.Value) -> tuple[Axis, ...] | None:
        """A value's shape in terms of the batch and sequence of `tokens`, if it can be put that way."""
        grids = [self.shape(tokens, sample)[:2] for sample in (0, 1)]
        found = []
        for sizes in zip(self.shape(value, 0), self.shape(value, 1), strict=True):
            for batches, sequences in itertools.product((0, 1), repeat=2):
                first, second = (
                    Fraction(size, batch**batches * sequence**sequences)
                    for size, (batch, sequence) in zip(sizes, grids, strict=True)
                )
                if first == second and first.denominator == 1:
                    found.append(Axis(int(first), batches, sequences))
                    break
            else:
                return None
        return tuple(found)

    def vector(self, operand: ir.Value, beside: ir.Value) -> Array | None:
        """The content of `operand`, if it is a constant with one number for each channel of `beside`."""
        array, channels = constant(operand), self.shape(beside)[-1:]
        if array is None or array.shape[-1:] != channels or (array.size,) != channels:
            return None
        return array.reshape(-1)
