"""The indices that move tensors between [batch, sequence, ...] and the packed [tokens, ...]."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import onnx_ir as ir

from steps.common.graph.builder import Builder
from steps.fuse_transformer.description import Padding
from steps.fuse_transformer.emit import parts
from steps.fuse_transformer.grid import Grid

_MASKED = np.float32(-10000)


class HeadIndices(NamedTuple):
    split: list[ir.Value]
    """For each projection, [batch, heads, sequence] rows of [tokens * projections * heads, head size]."""
    merge: ir.Value
    """[tokens, heads] rows of [batch * heads * sequence, head size]."""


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
        self._heads: dict[tuple[int, int], HeadIndices] = {}
        self._biases: dict[tuple[ir.Value, ...], ir.Value | None] = {}

    @cached_property
    def first_tokens(self) -> ir.Value:
        """[batch]."""
        return self._builder.op("Gather", self.slots, 0, axis=1)

    def heads(self, heads: int, projections: int) -> HeadIndices:
        """With these, one Gather unpacks and transposes, so packing adds no copy to attention's own."""
        if (heads, projections) not in self._heads:
            b, each = self._builder, np.arange(heads, dtype=np.int64)
            starts = b.op("Mul", b.op("Unsqueeze", self.slots, [1]), projections * heads)
            split = [b.op("Add", starts, (index * heads + each)[:, None]) for index in range(projections)]
            row_starts = b.op("Mul", b.op("Sub", self.places, self.columns), heads)
            first_head = b.op("Unsqueeze", b.op("Add", row_starts, self.columns), [1])
            merge = b.op("Add", first_head, b.op("Mul", each, self._grid.length))
            self._heads[heads, projections] = HeadIndices(split, merge)
        return self._heads[heads, projections]

    def score_bias(self, biases: tuple[ir.Value, ...]) -> ir.Value | None:
        """All that is added to the scores, in four axes: the graph's `biases` and the padding mask."""
        if biases not in self._biases:
            b = self._builder
            terms = [parts.score_bias(b, self._grid, biases)] if biases else []
            if self._real is not None:
                terms.append(b.op("Unsqueeze", b.op("Where", self._real, np.float32(0), _MASKED), [1, 2]))
            self._biases[biases] = parts.total(b, terms) if terms else None
        return self._biases[biases]
