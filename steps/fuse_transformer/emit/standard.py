"""The standard layout: onnxruntime's fused operators, on [batch, sequence, hidden]."""

import onnx_ir as ir

from steps.fuse_transformer.description import Attention, Axis, Encoder, Layer, Linear, Norm
from steps.fuse_transformer.emit import parts
from steps.fuse_transformer.emit.embed_layer_norm import embed
from steps.fuse_transformer.fusions import Fusions
from steps.fuse_transformer.grid import BATCH, SEQUENCE, Grid
from steps.onnx.builder import CONTRIB, Builder


def emit_standard(
    builder: Builder, grid: Grid, encoder: Encoder, fusions: Fusions
) -> dict[ir.Value, ir.Value]:
    """Returns what replaces each of the encoder's outputs, as [batch, sequence, hidden]."""
    first, masks = encoder.layers[0], builder.within("mask")
    b = builder.within("embeddings")
    if encoder.embeddings:
        x = embed(b, grid, encoder.embeddings)
    else:
        x = b.op(
            "Reshape", first.input, grid.shape_of([BATCH, SEQUENCE, Axis(first.hidden_size)]), allowzero=1
        )
    # A flag for each key. The operators also take lengths, but those need the padding on the right.
    mask = masks.op("Cast", grid.real(encoder.padding), to=ir.DataType.INT32) if encoder.padding else None
    sums = dict.fromkeys(layer.attention.biases for layer in encoder.layers)
    biases = {terms: parts.score_bias(masks, grid, terms) for terms in sums if terms}

    outputs = {}
    for layer in encoder.layers:
        b = builder.within(f"layer.{layer.number}")
        context = _attend(b, layer.attention, x, mask, biases.get(layer.attention.biases), fusions)
        x = _add_and_norm(b, "attention", context, layer.attention_out, x, layer.attention_norm, fusions)
        x = _add_and_norm(
            b, "ffn", _activate(b, layer, x, fusions), layer.ffn_out, x, layer.ffn_norm, fusions
        )
        if layer.output in encoder.outputs:
            outputs[layer.output] = x
    return outputs


def _attend(
    layer: Builder,
    attention: Attention,
    x: ir.Value,
    mask: ir.Value | None,
    bias: ir.Value | None,
    fusions: Fusions,
) -> ir.Value:
    b = layer.within("attention")
    projections = {"query": attention.query, "key": attention.key, "value": attention.value}
    qkv = parts.side_by_side(*projections.values())
    heads, scale = attention.heads, attention.scale
    if not fusions.multi_head_attention:
        inputs = x, b.constant("weight", qkv.weight), b.constant("bias", qkv.bias), mask, None, bias
        return b.op("Attention", *inputs, domain=CONTRIB, num_heads=heads, scale=scale)
    apart = fusions.disable_multi_head_attention_bias
    project = parts.linear if apart else parts.product
    projected = [project(layer.within(name), x, linear) for name, linear in projections.items()]
    rest = None if apart else b.constant("bias", qkv.bias), mask, bias
    return b.op("MultiHeadAttention", *projected, *rest, domain=CONTRIB, num_heads=heads, scale=scale)


def _activate(b: Builder, layer: Layer, x: ir.Value, fusions: Fusions) -> ir.Value:
    ffn_in, name = b.within("ffn_in"), layer.activation
    if name == "gelu" and fusions.enable_gelu_approximation:
        name = "gelu_tanh"
    if name not in ("gelu", "gelu_tanh") or not fusions.enable_bias_gelu:
        return parts.activation(b.within("activation"), parts.linear(ffn_in, x, layer.ffn_in), name)
    inputs = parts.product(ffn_in, x, layer.ffn_in), ffn_in.constant("bias", layer.ffn_in.bias)
    return b.within("activation").op("BiasGelu" if name == "gelu" else "FastGelu", *inputs, domain=CONTRIB)


def _add_and_norm(
    layer: Builder, block: str, inner: ir.Value, out: Linear, x: ir.Value, norm: Norm, fusions: Fusions
) -> ir.Value:
    """The end of a block: norm(x + out(inner))."""
    projection, b = layer.within(f"{block}_out"), layer.within(f"{block}_norm")
    if not fusions.enable_skip_layer_norm:
        return parts.norm(b, b.op("Add", parts.linear(projection, inner, out), x), norm)
    takes_bias = fusions.enable_bias_skip_layer_norm
    return b.op(
        "SkipLayerNormalization",
        (parts.product if takes_bias else parts.linear)(projection, inner, out),
        x,
        b.constant("scale", norm.scale),
        b.constant("bias", norm.bias),
        projection.constant("bias", out.bias) if takes_bias else None,
        domain=CONTRIB,
        epsilon=norm.epsilon,
    )
