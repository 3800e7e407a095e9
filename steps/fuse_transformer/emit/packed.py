"""The packed layout: everything but attention itself runs on [tokens, width], with no padding."""

import math

import numpy as np
import onnx_ir as ir

from steps.fuse_transformer.description import Attention, Embeddings, Encoder, Layer, Linear
from steps.fuse_transformer.emit import parts
from steps.fuse_transformer.emit.packing import MASKED, Packing
from steps.fuse_transformer.grid import Grid
from steps.onnx.builder import CONTRIB, Builder
from steps.onnx.values import Array


def emit_packed(builder: Builder, grid: Grid, encoder: Encoder) -> dict[ir.Value, ir.Value]:
    """Returns what replaces each of the encoder's outputs, as [batch, sequence, hidden]."""
    packing = Packing(builder, grid, encoder.padding)
    first, last = encoder.layers[0], encoder.layers[-1]
    b = builder.within("embeddings")
    if encoder.embeddings:
        x = _embed(b, packing, encoder.embeddings)
    else:
        x = b.op("Gather", b.op("Reshape", first.input, [-1, first.hidden_size]), packing.places)

    outputs = {}
    for layer in encoder.layers:
        b = builder.within(f"layer.{layer.number}")
        if layer is last and encoder.first_token_only:
            firsts = b.op("Gather", x, packing.first_tokens)
            x = _finish(b, layer, firsts, _attend_from_first(b, packing, layer.attention, x, firsts))
            outputs[layer.output] = b.op("Unsqueeze", x, [1])
        else:
            x = _finish(b, layer, x, _attend(b, packing, layer.attention, x))
            if layer.output in encoder.outputs:
                outputs[layer.output] = b.within("unpack").op("Gather", x, packing.slots)
    return outputs


def _embed(b: Builder, packing: Packing, embeddings: Embeddings) -> ir.Value:
    terms = []
    for lookup in embeddings.lookups:
        wanted = packing.places if lookup.per_token else packing.columns
        terms.append(
            b.op("Gather", lookup.table, b.op("Gather", b.op("Reshape", lookup.indices, [-1]), wanted))
        )
    if embeddings.offset is not None:
        terms.append(b.constant("offset", embeddings.offset))
    x = parts.norm(b, parts.total(b, terms), embeddings.norm)
    return parts.linear(b.within("projection"), x, embeddings.projection) if embeddings.projection else x


def _attend(layer: Builder, packing: Packing, attention: Attention, x: ir.Value) -> ir.Value:
    pairs = parts.linear(layer.within("query_key"), x, _masking_query_key(attention))
    values = parts.linear(layer.within("value"), x, attention.value)
    b, heads, size = layer.within("attention"), attention.heads, attention.head_size
    rows = b.op("Reshape", pairs, [-1, heads, size + 1])
    query, key = b.op("Gather", rows, packing.even_rows), b.op("Gather", rows, packing.key_rows)
    value = b.op("Gather", b.op("Reshape", values, [-1, heads, size]), packing.rows)
    context = _mix(b, query, key, value, -attention.scale, packing.score_bias(attention.biases))
    merged = b.op("Gather", b.op("Reshape", context, [-1, size]), packing.merge(heads))
    return b.op("Reshape", merged, [-1, attention.width])


def _masking_query_key(attention: Attention) -> Linear:
    """Queries and negated keys, with an extra channel that masks padding without a pass over the scores.

    That channel is a large constant in queries and 0 in keys, so it adds nothing to a real key's score.
    Padding is given a query as its key: the constant meets itself, and the negated scale makes that MASKED.
    """

    def widened(array: Array, extra: float) -> Array:
        heads = array.reshape(*array.shape[:-1], attention.heads, -1)
        column = np.full_like(heads[..., :1], extra)
        return np.concatenate([heads, column], axis=-1).reshape(*array.shape[:-1], -1)

    query, key, large = attention.query, attention.key, math.sqrt(-MASKED / attention.scale)
    return parts.side_by_side(
        Linear(widened(query.weight, 0), widened(query.bias, large)),
        Linear(widened(-key.weight, 0), widened(-key.bias, 0)),
    )


def _attend_from_first(
    layer: Builder, packing: Packing, attention: Attention, x: ir.Value, firsts: ir.Value
) -> ir.Value:
    """Attention for each row's first position alone: [batch, width]."""
    queries = parts.linear(layer.within("query"), firsts, attention.query)
    pairs = parts.linear(layer.within("key_value"), x, parts.side_by_side(attention.key, attention.value))
    b, heads, size = layer.within("attention"), attention.heads, attention.head_size
    query = b.op("Reshape", queries, [1, -1, heads, size])
    rows = b.op("Reshape", pairs, [-1, heads, size])
    key, value = (
        b.op("Gather", rows, index) for index in (packing.even_rows, b.op("Add", packing.even_rows, 1))
    )
    biases = [bias for bias in (packing.score_bias(attention.biases), packing.mask_bias) if bias is not None]
    bias = parts.total(b, [b.op("Slice", each, [0], [1], [2]) for each in biases]) if biases else None
    return b.op("Reshape", _mix(b, query, key, value, attention.scale, bias), [-1, attention.width])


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


def _finish(b: Builder, layer: Layer, x: ir.Value, context: ir.Value) -> ir.Value:
    """The layer after attention. On a CPU, Add and LayerNormalization beat SkipLayerNormalization."""
    attended = parts.linear(b.within("attention_out"), context, layer.attention_out)
    norm = b.within("attention_norm")
    x = parts.norm(norm, norm.op("Add", attended, x), layer.attention_norm)
    widened = parts.linear(b.within("ffn_in"), x, layer.ffn_in)
    activated = parts.activation(b.within("activation"), widened, layer.activation)
    narrowed = parts.linear(b.within("ffn_out"), activated, layer.ffn_out)
    norm = b.within("ffn_norm")
    return parts.norm(norm, norm.op("Add", narrowed, x), layer.ffn_norm)
