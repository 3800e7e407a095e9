"""Standard ONNX in any opset from 11 on, which other runtimes take too. `export` writes this."""

from functools import partial

import numpy as np
import onnx_ir as ir

from steps.backends.shared import parts
from steps.backends.shared.by_head import fed_by_value, full_bias, spread
from steps.backends.shared.windows import to_tiles
from steps.backends.shared.writer import Writer, block_scope
from steps.model.encoder import Attention, Embeddings, Rotary
from steps.onnx.builder import Builder


def write(writer: Writer) -> dict[int, ir.Value]:
    embeddings = writer.encoder.embeddings
    assert isinstance(embeddings, Embeddings), "a graph from elsewhere is plain already"
    b = writer.builder.within("embeddings")
    # onnxruntime would slice the table by a bare Range, and then not say that a row is too long for it.
    x = writer.embed(
        b, embeddings, lambda indices, per_token: indices if per_token else b.unsqueeze(indices, 0)
    )
    states = {}
    for block in writer.encoder.blocks:
        layer = writer.builder.within(block_scope(block.number))
        x = writer.residual(layer, "attention", x, partial(_attend, writer, block.attention), block)
        states[block.number] = x = writer.feed_forward(layer, x, block, fused=False)
    return states


def _attend(writer: Writer, attention: Attention, layer: Builder, x: ir.Value) -> ir.Value:
    b, linear = layer.within("attention"), writer.products.linear
    query, key = (
        linear(layer.within("query"), x, attention.query),
        linear(layer.within("key"), x, attention.key),
    )
    value = linear(layer.within("value"), x, attention.value, feeds=fed_by_value(attention))
    query, key, value = spread(b, [query, key, value], attention, rank=3)
    if attention.rotary:
        query, key = (_rotate(writer, b, each, attention, attention.rotary) for each in (query, key))
    if attention.window is None:
        biases = [full_bias(writer, b, attention, query, key), writer.once("mask", partial(_mask, writer))]
    else:
        tiles = writer.tiles(attention)
        query, biases = to_tiles(b, query, tiles.queries), [tiles.bias]
        key, value = to_tiles(b, key, tiles.keys), to_tiles(b, value, tiles.keys)

    heads = [0, 0, attention.heads, attention.head_size]
    query = b.op("Mul", query, np.float32(attention.scale))
    query, key, value = [
        b.op("Transpose", b.op("Reshape", each, heads), perm=order)
        for each, order in ((query, [0, 2, 1, 3]), (key, [0, 2, 3, 1]), (value, [0, 2, 1, 3]))
    ]
    # No table bounds the length of a rotary model's rows, and all heads' scores could take gigabytes.
    if attention.rotary and attention.window is None and not attention.biases:
        mixed = _mix_by_head(b, [query, key, value], list(filter(None, biases)), attention.heads)
    else:
        mixed = _mix(b, query, key, value, list(filter(None, biases)))
    context = b.op("Reshape", b.op("Transpose", mixed, perm=[0, 2, 1, 3]), [0, 0, attention.width])
    if attention.window is not None:
        context = to_tiles(b, context, writer.tiles(attention).back)
    return linear(layer.within("attention_out"), context, attention.out)


def _mask(writer: Writer) -> ir.Value | None:
    b = writer.builder.within("mask")
    return writer.real and b.unsqueeze(parts.mask_bias(b, writer.real), 1, 2)


def _mix(b: Builder, query: ir.Value, key: ir.Value, value: ir.Value, biases: list[ir.Value]) -> ir.Value:
    scores = parts.total(b, [b.op("MatMul", query, key), *biases])
    return b.op("MatMul", b.op("Softmax", scores, axis=-1), value)


def _mix_by_head(b: Builder, inputs: list[ir.Value], biases: list[ir.Value], heads: int) -> ir.Value:
    mixed = []
    for head in range(heads):
        query, key, value = (b.op("Slice", each, [head], [head + 1], [1]) for each in inputs)
        mixed.append(_mix(b, query, key, value, biases))
    return b.op("Concat", *mixed, axis=1)


def _rotate(writer: Writer, b: Builder, x: ir.Value, attention: Attention, rotary: Rotary) -> ir.Value:
    """Each channel times a cosine, plus its twin times a sine."""
    half, size = len(rotary.frequencies), attention.head_size

    def factors() -> list[ir.Value]:
        shared = writer.builder.within("rotary")
        cosines, sines = parts.turns(shared, writer.indices(rotary.positions)[0], rotary)
        halves = (cosines, cosines), (shared.op("Neg", sines), sines)
        return [shared.unsqueeze(shared.op("Concat", *pair, axis=-1), -2) for pair in halves]

    cosines, sines = writer.once(rotary, factors)
    heads = b.op("Reshape", x, [0, 0, attention.heads, size])
    twins = b.op(
        "Concat", *(b.op("Slice", heads, [start], [start + half], [3]) for start in (half, 0)), axis=3
    )
    turning = heads if 2 * half == size else b.op("Slice", heads, [0], [2 * half], [3])
    turned = b.op("Add", b.op("Mul", turning, cosines), b.op("Mul", twins, sines))
    if 2 * half < size:
        turned = b.op("Concat", turned, b.op("Slice", heads, [2 * half], [size], [3]), axis=3)
    return b.op("Reshape", turned, [0, 0, attention.width])
