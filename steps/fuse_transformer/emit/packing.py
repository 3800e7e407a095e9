"""The indices that move tensors between [batch, sequence, ...] and the packed [tokens, ...]."""

from functools import cached_property

import numpy as np
import onnx_ir as ir

from steps.fuse_transformer.description import Padding
from steps.fuse_transformer.emit import parts
from steps.fuse_transformer.grid import Grid
from steps.onnx.builder import Builder

MASKED = np.float32(-10000)


class Packing:
    """Packs the real tokens, and each row's first position even if it is padding.

    Heads read that position, and with it no row is empty. Each value is computed once for all layers.
    """

    def __init__(self, builder: Builder, grid: Grid, padding: Padding | None) -> None:
        self._builder = b = builder.within("packing")
        self._grid = grid
        self._real = grid.real(padding) if padding else None
        if self._real is None:
            kept = b.op("Expand", np.True_, grid.shape)
        else:
            kept = b.op("Or", self._real, b.op("Equal", grid.positions, 0))
        flat = b.op("Reshape", kept, [-1])
        self.places = b.op("Reshape", b.op("NonZero", flat), [-1])
        """[tokens]: where each token is in the flattened batch."""
        self.columns = b.op("Mod", self.places, grid.length)
        """[tokens]: each token's position in its row."""
        counts = b.op("CumSum", b.op("Cast", flat, to=ir.DataType.INT64), 0)
        self.slots = grid.arrange(b.op("Sub", counts, 1))
        """[batch, sequence]: the token at each position. Padding repeats the token before it."""
        self.rows = b.op("Transpose", self.slots)
        """[sequence, batch]: the same, in the order that attention takes."""
        self.even_rows = b.op("Add", self.rows, self.rows)
        """The same, in a tensor with two rows for each token: the first of them."""
        self._merges: dict[int, ir.Value] = {}
        self._biases: dict[tuple[ir.Value, ...], ir.Value] = {}

    @cached_property
    def key_rows(self) -> ir.Value:
        """The second of a real token's two rows, and for padding the first."""
        b = self._builder
        real = 1 if self._real is None else b.op("Transpose", b.op("Cast", self._real, to=ir.DataType.INT64))
        return b.op("Add", self.even_rows, real)

    @cached_property
    def first_tokens(self) -> ir.Value:
        """[batch]."""
        return self._builder.op("Gather", self.slots, 0, axis=1)

    @cached_property
    def mask_bias(self) -> ir.Value | None:
        """[batch, 1, 1, sequence]: added to scores, it masks the padding."""
        if self._real is None:
            return None
        return self._builder.op(
            "Unsqueeze", self._builder.op("Where", self._real, np.float32(0), MASKED), [1, 2]
        )

    def merge(self, heads: int) -> ir.Value:
        """[tokens, heads] rows of [batch * heads * sequence, head size]: one Gather transposes and packs."""
        if heads not in self._merges:
            b, each = self._builder, np.arange(heads, dtype=np.int64)
            row_starts = b.op("Mul", b.op("Sub", self.places, self.columns), heads)
            first_head = b.op("Unsqueeze", b.op("Add", row_starts, self.columns), [1])
            self._merges[heads] = b.op("Add", first_head, b.op("Mul", each, self._grid.length))
        return self._merges[heads]

    def score_bias(self, biases: tuple[ir.Value, ...]) -> ir.Value | None:
        """The sum of the graph's own `biases` on the scores, in four axes."""
        if biases and biases not in self._biases:
            self._biases[biases] = parts.score_bias(self._builder, self._grid, biases)
        return self._biases.get(biases)
