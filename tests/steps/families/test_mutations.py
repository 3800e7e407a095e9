"""The fixtures are sharp: a family that is described a little wrongly fails them."""

from dataclasses import fields, replace

import numpy as np
import pytest

from steps.families import families
from steps.model import encoder as e
from steps.model.evaluate import evaluate
from steps.model.tensor import Tensor
from steps.sources.encoder.plan import open_checkpoint, plan_model
from tests.checkpoints import TOLERANCE, errors, expected, fixture_of, loaded


def with_epsilon(norm):
    return norm and replace(norm, epsilon=1e-5 if norm.epsilon < 2e-6 else 1e-12)


def heads_reversed(linear, size):
    def flipped(tensor):
        return tensor and Tensor.of(
            np.flip(tensor.array.reshape(*tensor.shape[:-1], -1, size), -2).reshape(tensor.shape)
        )

    return replace(linear, weight=flipped(linear.weight), bias=flipped(linear.bias))


def bias_mutations(bias):
    match bias:
        case e.DistanceBias(table):
            yield "distances the other way", e.DistanceBias(Tensor.of(table.array[::-1]))
            yield "a shorter reach", e.DistanceBias(Tensor.of(table.array[64:-64]))
        case e.SlopeBias(slopes):
            yield "slopes in their order of size", e.SlopeBias(tuple(sorted(slopes, reverse=True)))
        case e.ContentBias(rows, keys, queries):
            yield "distances the other way", e.ContentBias(rows[::-1], keys, queries)
            yield "a shorter reach", e.ContentBias(rows[12:-12], keys, queries)
            yield "no keys by distance", e.ContentBias(rows, None, queries)
            yield "no queries by distance", e.ContentBias(rows, keys, None)


def attention_mutations(a):
    yield "another scale", {"scale": a.head_size**-0.5 if a.scale == 1 else 1.0}
    yield "the scale of the whole width", {"scale": a.width**-0.5}
    yield "the other direction of attention", {"causal": not a.causal}
    if a.key_heads == a.heads:
        yield "one head", {"heads": 1, "biases": (), "rotary": None}
        yield "key for query", {"query": a.key, "key": a.query}
    else:
        yield (
            "other heads' keys",
            {name: heads_reversed(getattr(a, name), a.head_size) for name in ("key", "value")},
        )
    if a.rotary:
        turns = a.rotary.frequencies
        yield "no rotation", {"rotary": None}
        for what, frequencies in {
            "the other way round": [-f for f in turns],
            "another theta": [f**1.1 for f in turns],
            "fewer channels turned": turns[:-1],
        }.items():
            yield what, {"rotary": replace(a.rotary, frequencies=tuple(frequencies))}
    if a.window:
        yield from {"no window": {"window": None}, "a wider window": {"window": a.window + 1}}.items()
        yield "a narrower window", {"window": a.window - 1}
    if a.query_norm:
        yield from {"no query norm": {"query_norm": None}, "no key norm": {"key_norm": None}}.items()
        yield "the key's norm for the query's", {"query_norm": a.key_norm, "key_norm": a.query_norm}
    for bias in a.biases:
        yield "no biases", {"biases": ()}
        yield from ((what, {"biases": (other,)}) for what, other in bias_mutations(bias))


def block_mutations(block):
    feed, norm = block.feed_forward, block.feed_forward_norm
    for what, changes in attention_mutations(block.attention):
        yield what, {"attention": replace(block.attention, **changes)}
    other = "gelu" if feed.activation == "silu" else "silu"
    yield "another activation", {"feed_forward": replace(feed, activation=other)}
    yield "the norms' places", {"pre_norm": not block.pre_norm}
    yield "the other kind of norm", {"feed_forward_norm": replace(norm, centered=not norm.centered)}
    if feed.gate:
        yield "gate for up", {"feed_forward": replace(feed, up=feed.gate, gate=feed.up)}
    for name in (field.name for field in fields(block) if field.name.endswith("result_norm")):
        if getattr(block, name):
            yield f"no {name}", {name: None}


def mutations(encoder):
    """Each is made in every block that has the field."""
    by_block = [dict(block_mutations(block)) for block in encoder.blocks]
    for what in {what for each in by_block for what in each}:
        blocks = (
            replace(block, **own.get(what, {})) for block, own in zip(encoder.blocks, by_block, strict=True)
        )
        yield what, {"blocks": tuple(blocks)}
    embeddings, (first, *rest) = encoder.embeddings, encoder.blocks
    if embeddings.norm:
        yield "another epsilon", {"embeddings": replace(embeddings, norm=with_epsilon(embeddings.norm))}
    else:
        yield (
            "another epsilon",
            {"blocks": (replace(first, attention_norm=with_epsilon(first.attention_norm)), *rest)},
        )


@pytest.mark.parametrize("name", families(), ids="/".join)
def test_each_family_has_a_fixture_that_tells_each_mutation(name, tmp_path):
    source = fixture_of(*name)
    folder, arrays = loaded(tmp_path, source).folder, expected(source)
    assert open_checkpoint(folder, print).family is families()[name]
    encoder = plan_model(folder, lambda _: None).encoder

    def error(**changes):
        return max(errors(evaluate(replace(encoder, **changes), arrays), arrays).values())

    assert error() <= TOLERANCE
    found = {what: error(**changes) for what, changes in mutations(encoder)}
    assert {what: size for what, size in found.items() if not size > 2 * TOLERANCE} == {}
