"""The fixtures are sharp: a family that is described a little wrongly fails them."""

from dataclasses import replace

import pytest

from steps.families import families
from steps.model.evaluate import evaluate
from steps.sources.encoder.plan import open_checkpoint, plan_model
from tests.checkpoints import FIXTURES, HF, PADDLENLP, TOLERANCE, errors, expected, loaded

SOURCES = {
    ("fluid", "ernie"): FIXTURES / "ernie1_fluid",
    ("dygraph", "ernie"): FIXTURES / "ernie_dygraph",
    ("paddlenlp", "roberta"): PADDLENLP["roberta-qa"],
    ("paddlenlp", "roberta-2.4"): PADDLENLP["legacy-roberta-sequence"],
    ("paddlenlp", "roberta-2.4-bpe"): PADDLENLP["legacy-roberta-bpe"],
    ("huggingface", "camembert"): HF["camembert-sequence"],
}


def attention(change):
    return lambda block: replace(block, attention=replace(block.attention, **change(block.attention)))


def rotated(change):
    return attention(lambda a: {"rotary": replace(a.rotary, frequencies=change(a.rotary.frequencies))})


def with_epsilon(norm):
    return norm and replace(norm, epsilon=1e-5 if norm.epsilon < 1e-6 else 1e-12)


BLOCK_MUTATIONS = {
    "no scale": attention(lambda a: {"scale": 1.0}),
    "the scale of the whole width": attention(lambda a: {"scale": a.width**-0.5}),
    "one head": attention(lambda a: {"heads": 1, "biases": (), "rotary": None}),
    "key for query": attention(lambda a: {"query": a.key, "key": a.query}),
    "another activation": lambda block: replace(
        block, feed_forward=replace(block.feed_forward, activation="silu")
    ),
    "the norms' places": lambda block: replace(block, pre_norm=not block.pre_norm),
}
ROTARY_MUTATIONS = {
    "no rotation": attention(lambda a: {"rotary": None}),
    "the other way round": rotated(lambda frequencies: tuple(-f for f in frequencies)),
    "another theta": rotated(lambda frequencies: tuple(f**1.1 for f in frequencies)),
    "no window": attention(lambda a: {"window": None}),
    "a wider window": attention(lambda a: {"window": a.window and a.window + 1}),
    "a narrower window": attention(lambda a: {"window": a.window and a.window - 1}),
    "gate for up": lambda block: replace(
        block,
        feed_forward=replace(block.feed_forward, up=block.feed_forward.gate, gate=block.feed_forward.up),
    ),
}


@pytest.mark.parametrize("name", families(), ids="/".join)
def test_each_family_has_a_fixture_that_tells_each_mutation(name, tmp_path):
    library, model_type = name
    source = SOURCES.get(name) or (HF if library == "huggingface" else PADDLENLP)[f"{model_type}-model"]
    folder, arrays = loaded(tmp_path, source).folder, expected(source)
    assert open_checkpoint(folder, print).family is families()[name]
    encoder = plan_model(folder, lambda _: None).encoder

    def error(**changes):
        return max(errors(evaluate(replace(encoder, **changes), arrays), arrays).values())

    assert error() <= TOLERANCE
    mutations = BLOCK_MUTATIONS | (ROTARY_MUTATIONS if encoder.widest_window else {})
    found = {what: error(blocks=tuple(map(mutate, encoder.blocks))) for what, mutate in mutations.items()}
    found["another epsilon"] = error(
        embeddings=replace(encoder.embeddings, norm=with_epsilon(encoder.embeddings.norm))
    )
    assert {what: size for what, size in found.items() if not size > 2 * TOLERANCE} == {}
