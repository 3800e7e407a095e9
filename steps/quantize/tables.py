"""Stores an embedding table as int8 with a scale for each row. Only the rows looked up are converted back."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from steps.onnx.builder import Builder
from steps.onnx.values import Array
from steps.quantize.nodes import replace
from steps.quantize.weights import Table

_COARSE = 1 / 3  # Of the median row's levels.
_MOST_EXACT = 1 / 32  # Of the rows.


@dataclass(frozen=True)
class Int8Table:
    levels: Array
    scales: Array
    exact_rows: Array
    remainders: Array
    """What rounding took from each of those rows, in float32."""


def emit_table(builder: Builder, tables: Sequence[Table], rounded: Int8Table) -> None:
    """`tables` are lookups in one matrix."""
    first = builder.within(tables[0].name)
    stored, scales = first.constant("levels", rounded.levels), first.constant("scales", rounded.scales)
    # Every other row gets the remainder 0.
    places = np.zeros(len(rounded.levels), np.int32)
    places[rounded.exact_rows] = np.arange(1, 1 + len(rounded.exact_rows))
    remainders = np.pad(rounded.remainders, ((1, 0), (0, 0)))

    def look_up(b: Builder, ids: ir.Value | None) -> ir.Value:
        levels = b.op("Cast", b.op("Gather", stored, ids), to=ir.DataType.FLOAT)
        rows = b.op("Mul", levels, b.op("Gather", scales, ids))
        if not len(rounded.exact_rows):
            return rows
        return b.op("Add", rows, b.op("Gather", remainders, b.op("Gather", places, ids)))

    for table in tables:
        node, b = table.node, builder.within(table.name)
        if node.op_type == "Gather":
            replace(node.outputs[0], look_up(b, node.inputs[1]))
            continue
        # EmbedLayerNormalization needs floats, so it gets a table of this batch's rows and ids that count up.
        ids = node.inputs[0]
        node.replace_input_with(2, look_up(b, b.op("Reshape", ids, [-1])))
        count = b.op("Cast", b.op("Size", ids), to=ir.DataType.INT32)
        node.replace_input_with(
            0, b.op("Reshape", b.op("Range", np.int32(0), count, np.int32(1)), b.op("Shape", ids))
        )


def round_table(matrix: Array) -> Int8Table:
    peaks = np.maximum(matrix.max(axis=1, keepdims=True), -matrix.min(axis=1, keepdims=True))
    scales = np.maximum(peaks / np.float32(127), np.finfo(np.float32).tiny)
    exact = matrix / scales
    levels = np.rint(exact, out=exact).astype(np.int8)
    rows = _coarse_rows(levels)
    return Int8Table(levels, scales, rows, matrix[rows] - levels[rows] * scales[rows])


def _coarse_rows(levels: Array) -> Array:
    """Those in which a few huge values leave the rest hardly any levels. They are the commonest tokens'."""
    sizes = np.abs(levels).sum(axis=1, dtype=np.int64)
    coarse = np.flatnonzero((sizes > 0) & (sizes < np.median(sizes) * _COARSE))
    return np.sort(coarse[np.argsort(sizes[coarse], kind="stable")[: int(len(sizes) * _MOST_EXACT)]])
