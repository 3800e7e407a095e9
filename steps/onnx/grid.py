"""The batch and sequence sizes, and the tensors made from them alone, as values of the graph."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import onnx_ir as ir

from steps.model.encoder import Axis
from steps.onnx.builder import Builder, Operand

LOWEST_BIAS = np.float32(-1e30)
"""Swallows any score, but is finite: a row with no key to attend to gives no NaN."""
BATCH = Axis(1, batch_power=1)
SEQUENCE = Axis(1, sequence_power=1)


class Grid:
    """Each value is computed once, when it is first asked for."""

    def __init__(self, builder: Builder, tokens: ir.Value) -> None:
        self._builder = builder.within("shape")
        self._tokens = tokens
        self._shapes: dict[tuple[Axis, ...], ir.Value] = {}

    @cached_property
    def shape(self) -> ir.Value:
        """[batch, sequence]."""
        return self._axes(0, 2)

    @cached_property
    def length(self) -> ir.Value:
        """The sequence's size, as a scalar."""
        return self._builder.op("Gather", self.shape, 1)

    @cached_property
    def positions(self) -> ir.Value:
        return self._builder.op("Range", 0, self.length, 1)

    def shape_of(self, axes: Sequence[Axis]) -> ir.Value:
        key = tuple(axes)
        if key not in self._shapes:
            self._shapes[key] = self._builder.op("Concat", *map(self._size, axes), axis=0)
        return self._shapes[key]

    def arrange(self, value: ir.Value) -> ir.Value:
        """A tensor with one element for each token, as [batch, sequence]."""
        if value.is_graph_input() and len(value.shape or ()) == 2:
            return value
        return self._builder.reshape(value, self.shape)

    def _axes(self, start: int, end: int) -> ir.Value:
        b = self._builder
        if b.opset >= 15:
            return b.op("Shape", self._tokens, start=start, end=end)
        return b.op("Slice", b.op("Shape", self._tokens), [start], [end])

    def _size(self, axis: Axis) -> Operand:
        size: Operand = [axis.factor]
        for index, power in enumerate((axis.batch_power, axis.sequence_power)):
            if power:
                free = self._axes(index, index + 1)
                size = free if size == [1] else self._builder.op("Mul", size, free)
        return size
