"""Cuts rows into tiles, so that attention within a window costs the length times the window."""

from typing import NamedTuple

import onnx_ir as ir

from steps.backends.shared.parts import causal_bias, mask_bias
from steps.onnx.builder import Builder
from steps.onnx.grid import Grid


class Tiles(NamedTuple):
    """A tile is a run of queries with all the keys that any of them reaches. Attention takes it for a row."""

    queries: ir.Value
    """[tiles, queries]: places in the flattened batch."""
    keys: ir.Value
    """[tiles, keys]: the same."""
    bias: ir.Value
    """[tiles, 1, queries, keys]: hides padding, and what is out of reach."""
    back: ir.Value
    """[batch, sequence]: where each position is among the flattened queries."""
    length: ir.Value
    """The queries in a tile."""


def cut_tiles(b: Builder, grid: Grid, real: ir.Value, window: int, *, causal: bool) -> Tiles:
    """A row that is no longer than one tile's keys stays whole."""
    run, sequence = max(window, 1), grid.length
    span = b.smaller(sequence, run + (window if causal else 2 * window))
    length = b.op("Where", b.op("Equal", span, sequence), sequence, run)
    starts = b.unsqueeze(b.op("Range", 0, sequence, length), 1)
    queries = b.smaller(b.op("Add", starts, b.op("Range", 0, length, 1)), b.op("Sub", sequence, 1))
    first_keys = b.smaller(b.larger(b.op("Sub", starts, window), 0), b.op("Sub", sequence, span))
    keys = b.op("Add", first_keys, b.op("Range", 0, span, 1))
    distances = b.op("Sub", b.unsqueeze(keys, 1), b.unsqueeze(queries, 2))
    in_reach = b.op("Less", b.op("Abs", distances), window + 1)
    bias = mask_bias(b, b.op("And", in_reach, b.unsqueeze(b.op("Gather", real, keys, axis=1), 2)))
    if causal:
        bias = b.op("Add", bias, causal_bias(b, distances))

    rows = b.unsqueeze(b.op("Range", 0, b.op("Gather", grid.shape, 0), 1), 1)
    offsets = b.unsqueeze(b.op("Mul", rows, sequence), 2)
    return Tiles(
        queries=b.op("Flatten", b.op("Add", offsets, queries), axis=2),
        keys=b.op("Flatten", b.op("Add", offsets, keys), axis=2),
        bias=b.op(
            "Reshape",
            bias,
            b.op("Concat", [-1, 1], b.op("Slice", b.op("Shape", distances), [1], [3]), axis=0),
        ),
        back=b.op("Add", b.op("Mul", rows, b.op("Size", queries)), grid.positions),
        length=length,
    )


def to_tiles(b: Builder, x: ir.Value, places: ir.Value) -> ir.Value:
    """From [batch, sequence, width] to [tiles, places, width]."""
    return b.op("Gather", b.op("Flatten", x, axis=2), places)
