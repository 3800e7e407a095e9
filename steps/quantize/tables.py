"""Stores an embedding table as int8 with a scale for each row. Only the rows looked up are converted back."""

from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from steps.common.graph.builder import Builder
from steps.common.graph.values import Array
from steps.quantize.nodes import replace
from steps.quantize.weights import Table


def emit_table(builder: Builder, tables: Sequence[Table], rounded: tuple[Array, Array]) -> None:
    """`tables` are lookups in one matrix."""
    first = builder.within(tables[0].name)
    stored, scales = first.constant("levels", rounded[0]), first.constant("scales", rounded[1])

    def look_up(b: Builder, ids: ir.Value | None) -> ir.Value:
        return b.op(
            "Mul",
            b.op("Cast", b.op("Gather", stored, ids), to=ir.DataType.FLOAT),
            b.op("Gather", scales, ids),
        )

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


def round_table(matrix: Array) -> tuple[Array, Array]:
    peaks = np.maximum(matrix.max(axis=1, keepdims=True), -matrix.min(axis=1, keepdims=True))
    scales = np.maximum(peaks / np.float32(127), np.finfo(np.float32).tiny)
    levels = matrix / scales
    return np.rint(levels, out=levels).astype(np.int8), scales
