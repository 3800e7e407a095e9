"""The standard layout's embeddings: onnxruntime's EmbedLayerNormalization."""

import math

import numpy as np
import onnx_ir as ir

from steps.backends.shared import parts
from steps.backends.shared.writer import Writer
from steps.model.encoder import Embeddings
from steps.model.tensor import Array
from steps.onnx.builder import CONTRIB, Builder

_MOST_JOINED_ROWS = 256


def fits_the_operator(embeddings: Embeddings) -> bool:
    """It adds two or three tables. More must be joined into the third, whose rows then multiply."""
    if not (embeddings.norm and embeddings.norm.centered):
        return False
    rows = sorted((lookup.table.shape[0] for lookup in embeddings.lookups), reverse=True)
    return len(rows) in (2, 3) or (len(rows) > 3 and math.prod(rows[2:]) <= _MOST_JOINED_ROWS)


def embed(writer: Writer, b: Builder, embeddings: Embeddings) -> ir.Value:
    assert embeddings.norm
    lookups = sorted(embeddings.lookups, key=lambda lookup: -lookup.table.shape[0])
    tables: list[ir.Value | Array] = [writer.table(lookup) for lookup in lookups]
    rows = [lookup.table.array for lookup in lookups]
    indices = [for_each_token(writer, b, *writer.indices(lookup.indices)) for lookup in lookups]
    ids = [b.op("Cast", each, to=ir.DataType.INT32) for each in indices]
    while len(tables) > 3:  # ERNIE's task table joins the segment table: a row for each pair of rows.
        tables.pop()
        inner, inner_ids = rows.pop(), ids.pop()
        tables[-1] = rows[-1] = np.concatenate(rows[-1][:, None] + inner)
        ids[-1] = b.op("Add", b.op("Mul", ids[-1], np.int32(len(inner))), inner_ids)
    if embeddings.offset:
        tables[-1] = rows[-1] + embeddings.offset.array
    segments, segment_ids = (tables[2], ids[2]) if len(tables) > 2 else (None, None)
    inputs = ids[0], segment_ids, *tables[:2], segments, *parts.norm_weights(b, embeddings.norm), None, ids[1]
    x, _ = b.ops(
        "EmbedLayerNormalization", *inputs, outputs=2, domain=CONTRIB, epsilon=embeddings.norm.epsilon
    )
    return writer.products.look_up(b, lookups[0].id, x)


def for_each_token(writer: Writer, b: Builder, indices: ir.Value, per_token: bool) -> ir.Value:
    """[batch, sequence]."""
    if per_token:
        return writer.grid.arrange(indices)
    return b.op("Expand", b.op("Reshape", indices, [-1]), writer.grid.shape)
