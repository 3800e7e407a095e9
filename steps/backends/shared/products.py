"""Writes linear layers and table lookups at the precision that a plan gives them."""

from itertools import groupby
from typing import NamedTuple

import numpy as np
import onnx_ir as ir

from steps.model.encoder import Linear
from steps.model.tensor import Array, Tensor
from steps.onnx.builder import CONTRIB, Builder
from steps.onnx.values import replace_value
from steps.quant.plan import Int4, Int8, QuantPlan
from steps.quant.rounding import INT4_BLOCK, round_table, round_to_int4, round_to_int8

_INT8_ARITHMETIC = 4


class _Input(NamedTuple):
    """A linear layer's input, as its product takes it."""

    values: ir.Value
    peaks: ir.Value | None = None
    """What each token was divided by."""
    apart: ir.Value | None = None


class Products:
    def __init__(self, plan: QuantPlan) -> None:
        self.plan = plan
        self.nodes: dict[str, ir.Node] = {}
        """By id, the node that reads each weight that stays in float32."""
        self._inputs: dict[tuple[ir.Value, Int8 | Int4], _Input] = {}
        self._smoothed: set[Int8] = set()

    def linear(self, b: Builder, x: ir.Value, *linears: Linear, feeds: Linear | None = None) -> ir.Value:
        """The results of `linears`, side by side.

        `feeds` is a layer whose input has each channel in proportion to that of this result. Where both are
        int8, this one applies its smoothing, which saves a pass.
        """
        runs = [(choice, list(run)) for choice, run in groupby(linears, lambda each: self.plan.get(each.id))]
        if len(runs) > 1:
            return b.op("Concat", *(self.linear(b, x, *run) for _, run in runs), axis=-1)
        choice, joined = runs[0][0], side_by_side(*linears)
        if isinstance(choice, Int8):
            return self._int8(b, x, joined, choice, feeds)
        if isinstance(choice, Int4):
            return self._int4(b, x, joined, choice)
        product = b.op("MatMul", x, b.constant("weight", joined.weight.array))
        self._record(product, *(linear.id for linear in linears))
        return b.op("Add", product, b.constant("bias", joined.bias.array)) if joined.bias else product

    def without_bias(self, b: Builder, x: ir.Value, linear: Linear) -> tuple[ir.Value, ir.Value | None]:
        """The product, and the bias that is left for a fused operator to add."""
        bias = b.constant("bias", linear.bias.array) if linear.bias else None
        return self.linear(b, x, Linear(linear.id, linear.weight, None)), bias

    def look_up(self, b: Builder, name: str, lookup: ir.Value) -> ir.Value:
        """`lookup`, the result of a Gather or of EmbedLayerNormalization's words, as the plan has it."""
        node = lookup.producer()
        assert node
        if name not in self.plan:
            self._record(lookup, name)
        elif node.op_type == "Gather":
            return _int8_rows(b, node.inputs[0], node.inputs[1])
        else:  # It needs floats, so it gets a table of this batch's rows, and ids that count up.
            ids = node.inputs[0]
            node.replace_input_with(2, _int8_rows(b, node.inputs[2], b.op("Reshape", ids, [-1])))
            count = b.op("Cast", b.op("Size", ids), to=ir.DataType.INT32)
            numbers = b.op("Range", np.int32(0), count, np.int32(1))
            node.replace_input_with(0, b.op("Reshape", numbers, b.op("Shape", ids)))
        return lookup

    def rewrite(self, b: Builder, name: str, node: ir.Node) -> None:
        """Apply the plan to a MatMul or a lookup that is in the graph already."""
        x, old = node.inputs[0], node.outputs[0]
        if node.op_type != "MatMul":
            new = self.look_up(b, name, old)
        else:
            assert x is not None
            bias, old = _bias_after(node)
            new = self.linear(b, x, Linear(name, Tensor.of(_array(node.inputs[1])), bias))
        if new is not old:
            replace_value(old, new)

    def _record(self, result: ir.Value, *ids: str) -> None:
        node = result.producer()
        assert node
        self.nodes |= dict.fromkeys(ids, node)

    def _int8(self, b: Builder, x: ir.Value, linear: Linear, choice: Int8, feeds: Linear | None) -> ir.Value:
        levels, peaks, apart = self._input(b, x, choice)
        matrix, factors = round_to_int8(linear.weight.array, choice), np.ones(1, np.float32)
        if isinstance(later := self.plan.get(feeds.id if feeds else ""), Int8) and not len(later.apart):
            factors = _reciprocal(later.smoothing)
            self._smoothed.add(later)
        addend = b.constant("bias", (bias_of(linear) + matrix.correction) * factors)
        if apart is not None:
            addend = b.op("Add", b.op("MatMul", apart, matrix.apart * factors), addend)
        inputs = (levels, matrix.levels, choice.step, matrix.scales * factors, choice.zero_point)
        if peaks is None and apart is None:
            return b.op("MatMulIntegerToFloat", *inputs, None, addend, domain=CONTRIB)
        product = b.op("MatMulIntegerToFloat", *inputs, domain=CONTRIB)
        return b.op("Add", product if peaks is None else b.op("Mul", product, peaks), addend)

    def _int4(self, b: Builder, x: ir.Value, linear: Linear, choice: Int4) -> ir.Value:
        matrix, (rows, columns) = round_to_int4(linear.weight.array, choice), linear.weight.shape
        product = b.op(
            "MatMulNBits",
            *(self._input(b, x, choice).values, matrix.levels, matrix.scales, matrix.zero_points),
            domain=CONTRIB,
            K=rows,
            N=columns,
            bits=4,
            block_size=INT4_BLOCK,
            accuracy_level=_INT8_ARITHMETIC,
        )
        return b.op("Add", product, bias_of(linear) + matrix.correction)

    def _input(self, b: Builder, x: ir.Value, choice: Int8 | Int4) -> _Input:
        if (x, choice) not in self._inputs:
            even = x if choice in self._smoothed else b.op("Mul", x, _reciprocal(choice.smoothing))
            self._inputs[x, choice] = _Input(even) if isinstance(choice, Int4) else _uint8(b, x, even, choice)
        return self._inputs[x, choice]


def side_by_side(*linears: Linear) -> Linear:
    if len(linears) == 1:
        return linears[0]
    weight = Tensor.of(np.concatenate([linear.weight.array for linear in linears], axis=1))
    bias = Tensor.of(np.concatenate([bias_of(linear) for linear in linears]))
    return Linear(linears[0].id, weight, bias if any(linear.bias for linear in linears) else None)


def bias_of(linear: Linear) -> Array:
    return linear.bias.array if linear.bias else np.zeros(linear.width, np.float32)


def _uint8(b: Builder, x: ir.Value, even: ir.Value, choice: Int8) -> _Input:
    peaks = None
    if choice.least_peak is not None:
        peaks = b.reduce("ReduceMax", b.op("Abs", even) if choice.signed else even, -1)
        peaks = b.op("Max", peaks, choice.least_peak)
        even = b.op("Mul", even, b.op("Reciprocal", peaks))  # Div takes twice as long.
    levels = b.op("QuantizeLinear", even, choice.step, choice.zero_point)
    return _Input(levels, peaks, b.op("Gather", x, choice.apart, axis=-1) if len(choice.apart) else None)


def _int8_rows(b: Builder, table: ir.Value | None, ids: ir.Value | None) -> ir.Value:
    """Only the rows that are looked up are converted back."""
    rounded = round_table(_array(table))
    levels = b.op("Cast", b.op("Gather", b.constant("levels", rounded.levels), ids), to=ir.DataType.FLOAT)
    rows = b.op("Mul", levels, b.op("Gather", b.constant("scales", rounded.scales), ids))
    if not len(rounded.exact_rows):
        return rows
    # Every other row gets the remainder 0.
    places = np.zeros(len(rounded.levels), np.int32)
    places[rounded.exact_rows] = np.arange(1, 1 + len(rounded.exact_rows))
    remainders = np.pad(rounded.remainders, ((1, 0), (0, 0)))
    return b.op("Add", rows, b.op("Gather", remainders, b.op("Gather", places, ids)))


def _bias_after(matmul: ir.Node) -> tuple[Tensor | None, ir.Value]:
    """The constant that is added to the product, if there is one, and the value with it added."""
    product, shape = matmul.outputs[0], _array(matmul.inputs[1]).shape[1:]
    readers = product.consumers()
    add = readers[0] if len(readers) == 1 and not product.is_graph_output() else None
    if add and add.op_type == "Add" and add.graph is matmul.graph:
        for addend in add.inputs:
            if addend and addend.const_value is not None and _array(addend).shape == shape:
                return Tensor.of(_array(addend)), add.outputs[0]
    return None, product


def _array(weight: ir.Value | None) -> Array:
    assert weight is not None
    assert weight.const_value is not None
    return weight.const_value.numpy()


def _reciprocal(smoothing: Array) -> Array:
    return (1 / smoothing).astype(np.float32)
