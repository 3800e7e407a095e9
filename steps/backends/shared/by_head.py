"""What attention does to each head apart from mixing it: norms, shared keys, and scores by content."""

import numpy as np
import onnx_ir as ir

from steps.backends.shared import parts
from steps.backends.shared.writer import Writer
from steps.model.encoder import Attention, Axis, ContentBias, Linear, Norm
from steps.model.tensor import Tensor
from steps.onnx.builder import Builder
from steps.onnx.grid import BATCH, SEQUENCE


def has_work_by_head(attention: Attention) -> bool:
    """If not, the projections' results can be mixed as they are."""
    has_content = any(isinstance(bias, ContentBias) for bias in attention.biases)
    shares_keys = attention.key_heads != attention.heads
    return bool(attention.query_norm or attention.key_norm or shares_keys or has_content)


def fed_by_value(attention: Attention) -> Linear | None:
    """The layer whose smoothing the value's can apply. A value that several heads read cannot suit each."""
    return attention.out if attention.key_heads == attention.heads else None


def _spread(
    b: Builder, x: ir.Value, attention: Attention, norm: Norm | None, *, heads: int, rank: int
) -> ir.Value:
    """Norms each of the `heads` on the last axis, and repeats it for each query head that reads it."""
    if norm is None and heads == attention.heads:
        return x
    kept = [0] * (rank - 1)
    x = parts.norm(b, b.op("Reshape", x, [*kept, heads, attention.head_size]), norm)
    if heads != attention.heads:
        x = b.op(
            "Gather", x, np.arange(heads, dtype=np.int64).repeat(attention.heads // heads), axis=rank - 1
        )
    return b.op("Reshape", x, [*kept, attention.width])


def spread(b: Builder, projected: list[ir.Value], attention: Attention, *, rank: int) -> list[ir.Value]:
    """The query, the key and the value."""
    norms = attention.query_norm, attention.key_norm, None
    counts = attention.heads, attention.key_heads, attention.key_heads
    return [
        _spread(b, x, attention, norm, heads=heads, rank=rank)
        for x, norm, heads in zip(projected, norms, counts, strict=True)
    ]


def full_bias(
    writer: Writer, b: Builder, attention: Attention, query: ir.Value, key: ir.Value
) -> ir.Value | None:
    """All that is added to the scores but padding's mask, for [batch, sequence, width] of each."""
    terms = list(filter(None, [writer.score_bias(attention)]))
    for bias in attention.biases:
        if isinstance(bias, ContentBias):
            terms += _content_terms(writer, b, attention, bias, query, key)
    return parts.total(b, terms) if terms else None


def _content_terms(
    writer: Writer, b: Builder, attention: Attention, bias: ContentBias, query: ir.Value, key: ir.Value
) -> list[ir.Value]:
    """Each token meets the rows that this length reaches, and each pair of tokens then picks its own."""
    heads, size = attention.heads, attention.head_size
    first, end, picks = writer.once((bias.rows, heads), lambda: _picks(writer, bias, heads))

    def table(tensor: Tensor, order: tuple[int, ...]) -> ir.Value:
        scaled = (tensor.array * np.float32(attention.scale)).reshape(-1, heads, size).transpose(order)
        return b.op("Slice", b.constant("by_distance", scaled), first, end, [order.index(0)])

    def by_head(x: ir.Value, order: list[int]) -> ir.Value:
        return b.op("Transpose", b.op("Reshape", x, [0, 0, heads, size]), perm=order)

    terms = []
    if bias.keys:
        met = b.op("MatMul", by_head(query, [0, 2, 1, 3]), table(bias.keys, (1, 2, 0)))
        terms.append(b.op("GatherElements", met, picks, axis=3))
    if bias.queries:
        met = b.op("MatMul", table(bias.queries, (1, 0, 2)), by_head(key, [0, 2, 3, 1]))
        terms.append(b.op("GatherElements", met, picks, axis=2))
    return terms


def _picks(writer: Writer, bias: ContentBias, heads: int) -> tuple[ir.Value, ir.Value, ir.Value]:
    """Where the rows in reach start and end, and [batch, heads, sequence, sequence] places among those."""
    b = writer.builder.within("score_bias")
    rows = b.op("Gather", np.array(bias.rows, np.int32), writer.offsets(bias.farthest))
    flat = b.op("Reshape", rows, [-1])
    first, last = b.reduce("ReduceMin", flat, 0), b.reduce("ReduceMax", flat, 0)
    picks = b.op(
        "Expand", b.op("Sub", rows, first), writer.grid.shape_of([BATCH, Axis(heads), SEQUENCE, SEQUENCE])
    )
    start, stop = (b.op("Cast", each, to=ir.DataType.INT64) for each in (first, last))
    return start, b.op("Add", stop, 1), picks
