"""The fastest on a CPU: everything but attention itself runs on [tokens, width], with no padding.

Add and LayerNormalization stay apart, since SkipLayerNormalization is several times slower there.
Attention is spelt out, since MultiHeadAttention is up to 1.7 times slower on batches and short rows.
"""

import math
from functools import partial

import numpy as np
import onnx_ir as ir

from steps.backends.shared import parts
from steps.backends.shared.by_head import fed_by_value, full_bias, has_work_by_head, spread
from steps.backends.shared.packing import Packing, pack_embeddings
from steps.backends.shared.products import bias_of
from steps.backends.shared.rotary import rotate
from steps.backends.shared.writer import Writer, block_scope
from steps.model.encoder import Attention, Block, Linear
from steps.model.tensor import Array, Tensor
from steps.onnx.builder import CONTRIB, Builder

_Projected = tuple[ir.Value, ir.Value, ir.Value | None]
"""Each token's query and key side by side, its value, and what is added to the scores of whole rows."""


def write(writer: Writer) -> dict[int, ir.Value]:
    encoder, packing = writer.encoder, Packing(writer.builder, writer.grid, writer.real)
    x, states = pack_embeddings(writer, packing), {}
    for block in encoder.blocks:
        layer = writer.builder.within(block_scope(block.number))
        if encoder.first_token_only and block is encoder.blocks[-1]:
            firsts = writer.feed_forward(
                layer, _first_tokens(writer, packing, block, layer, x), block, fused=True
            )
            states[block.number] = layer.unsqueeze(firsts, 1)
            continue
        x = writer.residual(layer, "attention", x, partial(_attend, writer, packing, block.attention), block)
        x = writer.feed_forward(layer, x, block, fused=True)
        if block.number in writer.wanted:
            states[block.number] = layer.within("unpack").op("Gather", x, packing.slots)
    return states


def _attend(writer: Writer, packing: Packing, attention: Attention, layer: Builder, x: ir.Value) -> ir.Value:
    b, linear, heads, size = (
        layer.within("attention"),
        writer.products.linear,
        attention.heads,
        attention.head_size,
    )
    masks_itself = attention.window is None
    project = _project_by_head if has_work_by_head(attention) else _project
    pairs, values, bias = project(writer, packing, attention, layer, x)
    pairs = b.op("Reshape", pairs, [-1, heads, size + masks_itself])
    values = b.op("Reshape", values, [-1, heads, size])

    if masks_itself and attention.rotary and bias is None:
        context = _mix_long_rows(writer, packing, attention, b, pairs, values)
    else:
        if masks_itself:
            rows = [packing.even_rows, packing.key_rows, packing.rows]
            merge = writer.once(("merge", heads), partial(packing.merge, heads))
            scale = -attention.scale
        else:
            tiles = writer.tiles(attention)
            *rows, merge = writer.once((tiles, heads), partial(packing.tiled, tiles, heads))
            scale, bias = attention.scale, tiles.bias
        query, key, value = (b.op("Gather", *each) for each in zip((pairs, pairs, values), rows, strict=True))
        context = b.op("Gather", b.op("Reshape", _mix(b, query, key, value, scale, bias), [-1, size]), merge)
    return linear(
        layer.within("attention_out"), b.op("Reshape", context, [-1, attention.width]), attention.out
    )


def _project(
    writer: Writer, packing: Packing, attention: Attention, layer: Builder, x: ir.Value
) -> _Projected:
    linear, masks_itself = writer.products.linear, attention.window is None
    projections = _masking_query_key(attention) if masks_itself else (attention.query, attention.key)
    pairs = linear(layer.within("query_key"), x, *projections)
    values = linear(layer.within("value"), x, attention.value, feeds=attention.out)
    pairs = _turn(writer, packing, attention, layer.within("attention"), pairs, 2 * attention.heads)
    return pairs, values, writer.score_bias(attention) if masks_itself else None


def _project_by_head(
    writer: Writer, packing: Packing, attention: Attention, layer: Builder, x: ir.Value
) -> _Projected:
    """The same, where the masking channel cannot come from the weights, and so is added to their results."""
    b, linear, heads = layer.within("attention"), writer.products.linear, attention.heads
    projected = [
        linear(layer.within("query"), x, attention.query),
        linear(layer.within("key"), x, attention.key),
        linear(layer.within("value"), x, attention.value, feeds=fed_by_value(attention)),
    ]
    query, key, values = spread(b, projected, attention, rank=2)
    query, key = (
        b.op("Reshape", _turn(writer, packing, attention, b, each, heads), [-1, heads, attention.head_size])
        for each in (query, key)
    )
    if attention.window is not None:
        return b.op("Concat", query, key, axis=1), values, None
    bias = full_bias(writer, b, attention, *(b.op("Gather", each, packing.slots) for each in (query, key)))
    one_more = [0, 0, 0, 0, 0, 1]
    query = b.op("Pad", query, one_more, np.float32(_masking_constant(attention)))
    return b.op("Concat", query, b.op("Pad", b.op("Neg", key), one_more), axis=1), values, bias


def _turn(
    writer: Writer, packing: Packing, attention: Attention, b: Builder, x: ir.Value, heads: int
) -> ir.Value:
    if attention.rotary is None:
        return x
    return rotate(writer, b, b.unsqueeze(x, 1), heads, attention.rotary, partial(packing.pack, b))


def _masking_constant(attention: Attention) -> float:
    return math.sqrt(-parts.MASKED / attention.scale)


def _masking_query_key(attention: Attention) -> tuple[Linear, Linear]:
    """Queries and negated keys, with an extra channel that masks padding without a pass over the scores.

    That channel is a large constant in queries and 0 in keys, so it adds nothing to a real key's score.
    Padding is given a query as its key: the constant meets itself, and the negated scale makes that MASKED.
    """

    def widened(array: Array, extra: float) -> Tensor:
        heads = array.reshape(*array.shape[:-1], attention.heads, -1)
        column = np.full_like(heads[..., :1], extra)
        return Tensor.of(np.concatenate([heads, column], axis=-1).reshape(*array.shape[:-1], -1))

    query, key, large = attention.query, attention.key, _masking_constant(attention)
    return (
        Linear(query.id, widened(query.weight.array, 0), widened(bias_of(query), large)),
        Linear(key.id, widened(-key.weight.array, 0), widened(-bias_of(key), 0)),
    )


def _mix(
    b: Builder, query: ir.Value, key: ir.Value, value: ir.Value, scale: float, bias: ir.Value | None
) -> ir.Value:
    """From [sequence, batch, heads, size], which is read in place, to [batch, heads, sequence, size]."""
    scores = b.op(
        "FusedMatMul", query, key, domain=CONTRIB, alpha=scale, transB=1, transBatchA=1, transBatchB=1
    )
    if bias is not None:
        scores = b.op("Add", scores, bias)
    return b.op("FusedMatMul", b.op("Softmax", scores, axis=-1), value, domain=CONTRIB, transBatchB=1)


def _mix_long_rows(
    writer: Writer, packing: Packing, attention: Attention, b: Builder, pairs: ir.Value, values: ir.Value
) -> ir.Value:
    """No table bounds a rotary model's rows. Given no mask, MultiHeadAttention never holds all the scores."""
    indices = packing.even_rows, packing.key_rows, packing.rows
    rows = writer.once("batch first", lambda: [b.op("Transpose", each) for each in indices])
    padded = [
        b.op("Reshape", b.op("Gather", *each), [0, 0, -1])
        for each in zip((pairs, pairs, values), rows, strict=True)
    ]
    context = b.op(
        "MultiHeadAttention", *padded, domain=CONTRIB, num_heads=attention.heads, scale=-attention.scale
    )
    return b.op("Gather", b.op("Flatten", context, axis=2), packing.places)


def _first_tokens(writer: Writer, packing: Packing, block: Block, layer: Builder, x: ir.Value) -> ir.Value:
    """The first half of a block for each row's first position alone: [batch, hidden]."""
    attention, linear = block.attention, writer.products.linear
    if block.pre_norm or attention.rotary or attention.window is not None or has_work_by_head(attention):
        x = writer.residual(layer, "attention", x, partial(_attend, writer, packing, attention), block)
        return layer.op("Gather", x, packing.first_tokens)

    def attend(layer: Builder, firsts: ir.Value) -> ir.Value:
        queries = linear(layer.within("query"), firsts, attention.query)
        pairs = linear(layer.within("key_value"), x, attention.key, attention.value)
        b, heads, size = layer.within("attention"), attention.heads, attention.head_size
        query, rows = (
            b.op("Reshape", queries, [1, -1, heads, size]),
            b.op("Reshape", pairs, [-1, heads, size]),
        )
        key, value = (
            b.op("Gather", rows, each) for each in (packing.even_rows, b.op("Add", packing.even_rows, 1))
        )
        biases = [
            b.op("Slice", each, [0], [1], [2])
            for each in (writer.score_bias(attention), packing.mask_bias)
            if each
        ]
        mixed = _mix(b, query, key, value, attention.scale, parts.total(b, biases) if biases else None)
        return linear(
            layer.within("attention_out"), b.op("Reshape", mixed, [-1, attention.width]), attention.out
        )

    return writer.residual(layer, "attention", layer.op("Gather", x, packing.first_tokens), attend, block)
