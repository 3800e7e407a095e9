"""onnxruntime's fused operators, on [batch, sequence, hidden]. GPUs need these."""

from functools import partial

import numpy as np
import onnx_ir as ir

from steps.backends.shared import parts
from steps.backends.shared.by_head import full_bias, has_work_by_head, spread
from steps.backends.shared.embed_layer_norm import embed, fits_the_operator, for_each_token
from steps.backends.shared.products import bias_of, side_by_side
from steps.backends.shared.rotary import rotate
from steps.backends.shared.windows import to_tiles
from steps.backends.shared.writer import Writer, block_scope
from steps.model.encoder import Attention, Axis, Block, FeedForward, Given, Linear, Norm, Rotary
from steps.onnx.builder import CONTRIB, Builder
from steps.onnx.grid import BATCH, SEQUENCE


def write(writer: Writer) -> dict[int, ir.Value]:
    x, states = _embed(writer, writer.builder.within("embeddings")), {}
    for block in writer.encoder.blocks:
        states[block.number] = x = _block(writer, writer.builder.within(block_scope(block.number)), x, block)
    return states


def _embed(writer: Writer, b: Builder) -> ir.Value:
    embeddings, hidden = writer.encoder.embeddings, writer.encoder.blocks[0].hidden_size
    if isinstance(embeddings, Given):
        return b.reshape(
            writer.values[embeddings.name], writer.grid.shape_of([BATCH, SEQUENCE, Axis(hidden)])
        )
    if writer.fusions.enable_embed_layer_norm is not False:
        if fits_the_operator(embeddings):
            return writer.project(b, embed(writer, b, embeddings), embeddings)
        if len(embeddings.lookups) > 1:
            writer.note("The embeddings stay as they are. EmbedLayerNormalization adds two or three tables.")
    return writer.embed(b, embeddings, partial(for_each_token, writer, b))


def _block(writer: Writer, layer: Builder, x: ir.Value, block: Block) -> ir.Value:
    attention, feed = block.attention, block.feed_forward
    is_berts = not (block.pre_norm or block.attention_result_norm or block.feed_forward_result_norm)
    skips = is_berts and writer.fusions.enable_skip_layer_norm
    for name, inner, out, norm in (
        ("attention", partial(_attend, writer, attention), attention.out, block.attention_norm),
        ("ffn", partial(_activate, writer, feed), feed.down, block.feed_forward_norm),
    ):
        if norm and norm.centered and skips:
            x = _skip_layer_norm(writer, layer, name, inner(layer, x), out, x, norm)
        else:
            x = writer.residual(layer, name, x, partial(_branch, writer, name, inner, out), block)
    return x


def _branch(
    writer: Writer, name: str, inner: partial[ir.Value], out: Linear, layer: Builder, x: ir.Value
) -> ir.Value:
    return writer.products.linear(layer.within(f"{name}_out"), inner(layer, x), out)


def _attend(writer: Writer, attention: Attention, layer: Builder, x: ir.Value) -> ir.Value:
    b, fusions, linear = layer.within("attention"), writer.fusions, writer.products.linear
    projections = {"query": attention.query, "key": attention.key, "value": attention.value}
    settings = {"num_heads": attention.heads, "scale": attention.scale}
    # A flag for each key. The operators also take lengths, but those need the padding on the right.
    mask = writer.real and writer.once("mask", lambda: b.op("Cast", writer.real, to=ir.DataType.INT32))
    is_usual = attention.rotary is None and attention.window is None and not has_work_by_head(attention)
    added = None
    if is_usual and not fusions.multi_head_attention:
        if not writer.for_quantizing:
            qkv = side_by_side(*projections.values())
            inputs = (
                x,
                b.constant("weight", qkv.weight.array),
                b.constant("bias", bias_of(qkv)),
                mask,
                None,
                writer.score_bias(attention),
            )
            return b.op("Attention", *inputs, domain=CONTRIB, **settings)
        projected = b.ops(
            "Split", linear(b, x, *projections.values()), [attention.width] * 3, axis=2, outputs=3
        )
    elif is_usual and not fusions.disable_multi_head_attention_bias:
        added = b.constant("bias", np.concatenate([bias_of(each) for each in projections.values()]))
        projected = [
            writer.products.without_bias(layer.within(name), x, each)[0] for name, each in projections.items()
        ]
    else:
        projected = [linear(layer.within(name), x, each) for name, each in projections.items()]
    projected = spread(b, projected, attention, rank=3)
    if attention.rotary:
        projected[:2] = (_rotate(writer, b, each, attention, attention.rotary) for each in projected[:2])
    if attention.window is None:
        bias = full_bias(writer, b, attention, *projected[:2])
        return b.op("MultiHeadAttention", *projected, added, mask, bias, domain=CONTRIB, **settings)
    tiles = writer.tiles(attention)
    tiled = map(partial(to_tiles, b), projected, (tiles.queries, tiles.keys, tiles.keys))
    return to_tiles(
        b, b.op("MultiHeadAttention", *tiled, None, None, tiles.bias, domain=CONTRIB, **settings), tiles.back
    )


def _rotate(writer: Writer, b: Builder, x: ir.Value, attention: Attention, rotary: Rotary) -> ir.Value:
    def flat(indices: ir.Value, per_token: bool) -> ir.Value:
        return b.op("Reshape", for_each_token(writer, b, indices, per_token), [-1])

    turned = rotate(writer, b, b.op("Reshape", x, [-1, 1, attention.width]), attention.heads, rotary, flat)
    return b.reshape(turned, writer.grid.shape_of([BATCH, SEQUENCE, Axis(attention.width)]))


def _activate(writer: Writer, feed: FeedForward, layer: Builder, x: ir.Value) -> ir.Value:
    if feed.activation == "gelu" and writer.fusions.enable_gelu_approximation:
        feed = FeedForward(feed.up, "gelu_tanh", feed.down, feed.gate)
    operator = {"gelu": "BiasGelu", "gelu_tanh": "FastGelu"}.get(feed.activation)
    if operator and writer.fusions.enable_bias_gelu and feed.up.bias and not feed.gate:
        inputs = writer.products.without_bias(layer.within("ffn_in"), x, feed.up)
        return layer.within("activation").op(operator, *inputs, domain=CONTRIB)
    return writer.inner(layer, x, feed, fused=True)


def _skip_layer_norm(
    writer: Writer, layer: Builder, name: str, inner: ir.Value, out: Linear, x: ir.Value, norm: Norm
) -> ir.Value:
    """norm(x + out(inner))."""
    projection, b = layer.within(f"{name}_out"), layer.within(f"{name}_norm")
    if writer.fusions.enable_bias_skip_layer_norm:
        product, bias = writer.products.without_bias(projection, inner, out)
    else:
        product, bias = writer.products.linear(projection, inner, out), None
    inputs = product, x, *parts.norm_weights(b, norm), bias
    return b.op("SkipLayerNormalization", *inputs, domain=CONTRIB, epsilon=norm.epsilon)
