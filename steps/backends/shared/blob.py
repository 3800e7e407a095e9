"""Writes blocks for the native operator, field by field as steps/kernels/c/blob.c reads them."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from engine import StepError
from steps.backends.shared.blob_linears import (
    LINE,
    PANEL,
    TILE,
    intakes_of,
    padded,
    strips,
    taken,
    write_intake,
    write_linear,
)
from steps.backends.shared.blob_writer import BlobWriter
from steps.model import encoder as e
from steps.model.tensor import Array
from steps.quant.plan import QuantPlan

T = TypeVar("T")
_ACTIVATIONS: tuple[e.Activation, ...] = ("identity", "gelu", "gelu_tanh", "relu", "sigmoid", "silu", "tanh")
_WIDEST_SLICE = 768


def write_blob(
    blocks: Sequence[e.Block], plan: QuantPlan, rotaries: list[e.Rotary], first_token_only: bool
) -> Array:
    """`rotaries` are in the order in which the operator is given their cosines and sines."""
    blob = BlobWriter()
    ends = np.cumsum([0, *(2 * len(rotary.frequencies) for rotary in rotaries)])
    blob.numbers(blocks[0].hidden_size, ends[-1], first_token_only, len(blocks))
    for block in blocks:
        attention = block.attention
        _norms(blob, block, block.attention_norm, block.attention_result_norm)
        _attention(blob, attention, plan, ends[rotaries.index(attention.rotary)] if attention.rotary else 0)
        _norms(blob, block, block.feed_forward_norm, block.feed_forward_result_norm)
        _feed_forward(blob, block.feed_forward, plan)
    return blob.finish()


def _norms(blob: BlobWriter, block: e.Block, norm: e.Norm | None, result: e.Norm | None) -> None:
    for each in (norm, result, None) if block.pre_norm else (None, result, norm):
        _norm(blob, each)


def _norm(blob: BlobWriter, norm: e.Norm | None) -> None:
    if blob.present(norm) and norm:
        blob.numbers(norm.centered)
        blob.real(norm.epsilon)
        scale = norm.scale.array
        for array in (scale, norm.bias.array if norm.bias else np.zeros_like(scale)):
            blob.array(np.pad(array, (0, -len(array) % TILE)))


def _attention(blob: BlobWriter, a: e.Attention, plan: QuantPlan, turns_start: int) -> None:
    blob.numbers(a.head_size, a.heads, a.key_heads)
    blob.real(a.scale)
    turns = len(a.rotary.frequencies) if a.rotary else 0
    blob.numbers(a.causal, -1 if a.window is None else a.window, turns, turns_start)
    _norm(blob, a.query_norm)
    _norm(blob, a.key_norm)
    heads = padded(np.arange(a.width).reshape(a.heads, -1), PANEL)
    _biases(blob, a, heads.ravel())
    write = _readers(blob, [a.query, a.key, a.value], plan)
    for queries, own in zip(heads.reshape(a.key_heads, -1), heads, strict=False):
        write(a.query, queries)
        write(a.key, own)
        write(a.value, own)
    context = intakes_of([a.out], plan)[a.out].part(heads.ravel())
    write_intake(blob, context)
    write_linear(blob, a.out, context, np.arange(a.out.width))


def _biases(blob: BlobWriter, attention: e.Attention, channels: Array) -> None:
    def only(kind: type[T]) -> T | None:
        found = (bias for bias in attention.biases if isinstance(bias, kind))
        first = next(found, None)
        if next(found, None):
            raise StepError(f"the native back end takes one {kind.__name__} in a block's `biases`")
        blob.present(first)
        return first

    blob.numbers(any(isinstance(bias, e.Given) for bias in attention.biases))
    if slopes := only(e.SlopeBias):
        blob.array(np.array(slopes.slopes))
    if distances := only(e.DistanceBias):
        blob.numbers(distances.farthest)
        blob.array(distances.table.array.T)
    if content := only(e.ContentBias):
        buckets = padded(np.arange(max(content.rows) + 1), PANEL)
        blob.numbers(content.farthest, len(buckets))
        blob.array(np.array(content.rows), "<i4")
        for table in (content.keys, content.queries):
            if blob.present(table) and table:
                by_head = np.split(taken(taken(table.array, buckets), channels, axis=1).T, attention.heads)
                blob.array(np.array([strips(head) for head in by_head]))


def _feed_forward(blob: BlobWriter, feed: e.FeedForward, plan: QuantPlan) -> None:
    blob.numbers(_ACTIVATIONS.index(feed.activation), feed.gate is not None)
    widening = list(filter(None, [feed.gate, feed.up]))
    write, inner = _readers(blob, widening, plan), intakes_of([feed.down], plan)[feed.down]
    lines = inner.channels.reshape(-1, LINE)
    # An even number, so that two threads can share them.
    count = min(len(lines), 2 * -(-lines.size // (2 * _WIDEST_SLICE)))
    slices = [inner.part(each.ravel()) for each in np.array_split(lines, count)]
    blob.numbers(count)
    for each in slices:
        blob.numbers(len(each.channels))
        write_intake(blob, each)
        for linear in widening:
            write(linear, each.channels)
    for each in slices:
        write_linear(blob, feed.down, each, np.arange(feed.down.width), bias=each is slices[0])


def _readers(blob: BlobWriter, linears: list[e.Linear], plan: QuantPlan) -> Callable[[e.Linear, Array], None]:
    """Writes the intakes of layers that read one input, and gives a function to write some columns of one."""
    intakes = intakes_of(linears, plan)
    distinct = list(dict.fromkeys(intakes.values()))
    blob.numbers(len(distinct))
    for intake in distinct:
        write_intake(blob, intake)

    def write(linear: e.Linear, columns: Array) -> None:
        blob.numbers(distinct.index(intakes[linear]))
        write_linear(blob, linear, intakes[linear], columns)

    return write
