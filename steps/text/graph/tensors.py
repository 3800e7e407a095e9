"""The tensor ops that the tokenizer's graph needs again and again.

The graph takes on the opset of whichever core it is joined to. So it uses only ops that mean the same, and
that onnxruntime has for these types, in every opset from 11 on: no Unsqueeze, Split, Min, Max or Clip.
"""

from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from steps.onnx.builder import Builder

END = np.iinfo(np.int64).max
"""Takes a slice to the end of its axis."""


def flat(b: Builder, value: ir.Value) -> ir.Value:
    return b.op("Reshape", value, [-1])


def as_int64(b: Builder, value: ir.Value) -> ir.Value:
    return b.op("Cast", value, to=int(ir.DataType.INT64))


def previous(b: Builder, vector: ir.Value, first: int) -> ir.Value:
    """For each place, the value before it."""
    return b.op("Concat", [first], b.op("Slice", vector, [0], [-1]), axis=0)


def fill(b: Builder, vector: ir.Value, blank: int, values: ir.Value) -> ir.Value:
    """`vector`, with `values` in turn at the places that hold `blank`."""
    return b.op("ScatterElements", vector, flat(b, b.op("NonZero", b.op("Equal", vector, blank))), values)


def look_up(b: Builder, table: Sequence[int], indices: ir.Value) -> ir.Value:
    # The narrowest type, since the table is read from cold caches.
    narrow = np.array(table, np.min_scalar_type(-max(map(abs, table)) - 1))
    return as_int64(b, b.op("Gather", narrow, indices))


def column(b: Builder, value: ir.Value) -> ir.Value:
    return b.op("Reshape", value, [-1, 1])


def repeat(b: Builder, counts: ir.Value) -> ir.Value:
    """Each index of `counts`, as often as it says. None may be 0."""
    ends = b.op("CumSum", counts, 0)
    zeros = b.op("Expand", 0, b.op("Slice", ends, [-1], [END]))
    lasts = b.op("ScatterElements", zeros, b.op("Sub", ends, 1), b.op("Sign", counts))
    return b.op("CumSum", lasts, 0, exclusive=1)
