"""The packed layout: everything but attention itself runs on [tokens, width], with no padding."""

import onnx_ir as ir

from steps.common.graph.builder import CONTRIB, Builder
from steps.fuse_transformer.description import Attention, Embeddings, Encoder, Layer
from steps.fuse_transformer.emit import parts
from steps.fuse_transformer.emit.packing import Packing
from steps.fuse_transformer.grid import Grid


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
    qkv = parts.side_by_side(attention.query, attention.key, attention.value)
    projected = parts.linear(layer.within("qkv"), x, qkv)
    b, indices = layer.within("attention"), packing.heads(attention.heads, projections=3)
    rows = b.op("Reshape", projected, [-1, attention.head_size])
    query, key, value = (b.op("Gather", rows, index) for index in indices.split)
    context = _mix(b, attention, query, key, value, packing.score_bias(attention.biases))
    merged = b.op("Gather", b.op("Reshape", context, [-1, attention.head_size]), indices.merge)
    return b.op("Reshape", merged, [-1, attention.width])


def _attend_from_first(
    layer: Builder, packing: Packing, attention: Attention, x: ir.Value, firsts: ir.Value
) -> ir.Value:
    """Attention for each row's first position alone: [batch, width]."""
    queries = parts.linear(layer.within("query"), firsts, attention.query)
    projected = parts.linear(layer.within("key_value"), x, parts.side_by_side(attention.key, attention.value))
    b, indices = layer.within("attention"), packing.heads(attention.heads, projections=2)
    query = b.op("Reshape", queries, [-1, attention.heads, 1, attention.head_size])
    rows = b.op("Reshape", projected, [-1, attention.head_size])
    key, value = (b.op("Gather", rows, index) for index in indices.split)
    bias = packing.score_bias(attention.biases)
    if attention.biases:
        bias = b.op("Slice", bias, [0], [1], [2])
    return b.op("Reshape", _mix(b, attention, query, key, value, bias), [-1, attention.width])


def _mix(
    b: Builder, attention: Attention, query: ir.Value, key: ir.Value, value: ir.Value, bias: ir.Value | None
) -> ir.Value:
    scores = b.op("FusedMatMul", query, key, domain=CONTRIB, transB=1, alpha=attention.scale)
    if bias is not None:
        scores = b.op("Add", scores, bias)
    return b.op("MatMul", b.op("Softmax", scores, axis=-1), value)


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
