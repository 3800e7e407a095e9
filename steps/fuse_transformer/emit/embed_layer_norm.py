"""The standard layout's embeddings: onnxruntime's EmbedLayerNormalization."""

import math

import numpy as np
import onnx_ir as ir

from steps.fuse_transformer.description import Embeddings, Lookup
from steps.fuse_transformer.emit import parts
from steps.fuse_transformer.grid import Grid
from steps.onnx.builder import CONTRIB, Builder
from steps.onnx.values import Array, constant

_MOST_JOINED_ROWS = 256


def fits_the_operator(embeddings: Embeddings) -> bool:
    """It adds two or three tables. More must be joined into the third, whose rows then multiply."""
    rows = sorted((len(_rows(lookup.table)) for lookup in embeddings.lookups), reverse=True)
    return len(rows) in (2, 3) or (len(rows) > 3 and math.prod(rows[2:]) <= _MOST_JOINED_ROWS)


def embed(b: Builder, grid: Grid, embeddings: Embeddings) -> ir.Value:
    tables = [(lookup.table, _ids(b, grid, lookup)) for lookup in embeddings.lookups]
    tables.sort(key=lambda pair: -len(_rows(pair[0])))
    while len(tables) > 3:  # ERNIE's task table joins the segment table: a row for each pair of rows.
        (inner, inner_ids), (outer, outer_ids) = tables.pop(), tables.pop()
        pairs = np.concatenate(_rows(outer)[:, None] + _rows(inner))
        ids = b.op("Add", b.op("Mul", outer_ids, np.int32(len(_rows(inner)))), inner_ids)
        tables.append((b.constant("segments", pairs), ids))
    if embeddings.offset is not None:
        smallest, ids = tables.pop()
        tables.append((b.constant("shifted", _rows(smallest) + embeddings.offset), ids))
    (words, word_ids), (positions, position_ids), *rest = tables
    segments, segment_ids = rest[0] if rest else (None, None)
    x, _ = b.ops(
        "EmbedLayerNormalization",
        word_ids,
        segment_ids,
        words,
        positions,
        segments,
        b.constant("scale", embeddings.norm.scale),
        b.constant("bias", embeddings.norm.bias),
        None,
        position_ids,
        outputs=2,
        domain=CONTRIB,
        epsilon=embeddings.norm.epsilon,
    )
    return parts.linear(b.within("projection"), x, embeddings.projection) if embeddings.projection else x


def _rows(table: ir.Value) -> Array:
    rows = constant(table)
    assert rows is not None
    return rows


def _ids(b: Builder, grid: Grid, lookup: Lookup) -> ir.Value:
    if lookup.per_token:
        ids = grid.arrange(lookup.indices)
    else:
        ids = b.op("Expand", b.op("Reshape", lookup.indices, [-1]), grid.shape)
    return b.op("Cast", ids, to=ir.DataType.INT32)
