"""The indices that move tensors between [batch, sequence, ...] and the packed [tokens, ...]."""

from functools import cached_property, partial

import numpy as np
import onnx_ir as ir

from steps.backends.shared import parts
from steps.backends.shared.windows import Tiles
from steps.backends.shared.writer import Writer
from steps.model.encoder import Given
from steps.onnx.builder import Builder
from steps.onnx.grid import Grid


class Packing:
    """Packs the real tokens, and each row's first position even if it is padding.

    Heads read that position, and with it no row is empty. Each value is computed once for all layers.
    """

    def __init__(self, builder: Builder, grid: Grid, real: ir.Value | None) -> None:
        self._builder = b = builder.within("packing")
        self._grid = grid
        self._real = real
        if real is None:
            kept = b.op("Expand", np.True_, grid.shape)
        else:
            kept = b.op("Or", real, b.op("Equal", grid.positions, 0))
        flat = b.op("Reshape", kept, [-1])
        self.places = b.op("Reshape", b.op("NonZero", flat), [-1])
        """[tokens]: where each token is in the flattened batch."""
        self.columns = b.op("Mod", self.places, grid.length)
        """[tokens]: each token's position in its row."""
        self._flat_slots = b.op("Sub", b.op("CumSum", b.op("Cast", flat, to=ir.DataType.INT64), 0), 1)
        self.slots = grid.arrange(self._flat_slots)
        """[batch, sequence]: the token at each position. Padding repeats the token before it."""
        self.rows = b.op("Transpose", self.slots)
        """[sequence, batch]: the same, in the order that attention takes."""
        self.even_rows = b.op("Add", self.rows, self.rows)
        """The same, in a tensor with two rows for each token: the first of them."""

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
        return self._real and self._builder.unsqueeze(parts.mask_bias(self._builder, self._real), 1, 2)

    def pack(self, b: Builder, indices: ir.Value, per_token: bool) -> ir.Value:
        """[tokens], from one index for each position, or for each place in a row."""
        return b.op("Gather", b.op("Reshape", indices, [-1]), self.places if per_token else self.columns)

    def merge(self, heads: int) -> ir.Value:
        """[tokens, heads] rows of [batch * heads * sequence, head size]: one Gather transposes and packs."""
        return self._merge(self.places, self.columns, self._grid.length, heads)

    def tiled(self, tiles: Tiles, heads: int) -> list[ir.Value]:
        """What `even_rows`, `key_rows`, `rows` and `merge` are for whole rows."""
        b = self._builder
        queries, keys = (b.op("Gather", self._flat_slots, b.op("Transpose", x)) for x in tiles[:2])
        places = self.pack(b, tiles.back, True)
        merge = self._merge(places, b.op("Mod", places, tiles.length), tiles.length, heads)
        return [b.op("Add", queries, queries), b.op("Add", b.op("Add", keys, keys), 1), keys, merge]

    def _merge(self, places: ir.Value, columns: ir.Value, length: ir.Value, heads: int) -> ir.Value:
        b = self._builder
        row_starts = b.op("Mul", b.op("Sub", places, columns), heads)
        first_head = b.unsqueeze(b.op("Add", row_starts, columns), 1)
        return b.op("Add", first_head, b.op("Mul", np.arange(heads, dtype=np.int64), length))


def pack_embeddings(writer: Writer, packing: Packing) -> ir.Value:
    """The first block's input: [tokens, hidden]."""
    b, encoder = writer.builder.within("embeddings"), writer.encoder
    if not isinstance(encoder.embeddings, Given):
        return writer.embed(b, encoder.embeddings, partial(packing.pack, b))
    flat = b.op("Reshape", writer.values[encoder.embeddings.name], [-1, encoder.blocks[0].hidden_size])
    return b.op("Gather", flat, packing.places)
