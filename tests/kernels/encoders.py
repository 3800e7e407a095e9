"""Seeded random encoders, with every switch of the description and sizes that fit no tile."""

from dataclasses import replace

import numpy as np

from steps.model import encoder as e
from steps.model.evaluate import evaluate
from steps.model.tensor import Tensor
from steps.quant.channels import Channels
from steps.quant.choose import choose
from steps.quant.groups import groups_of

VOCABULARY = 50
ACTIVATIONS = ["gelu", "gelu_tanh", "identity", "relu", "sigmoid", "silu", "tanh"]


def random_encoder(seed, blocks=2):
    random = np.random.default_rng(seed)

    def sometimes(make, chance=0.35):
        return make() if random.random() < chance else None

    def tensor(*shape, size=1.0, around=0.0):
        return Tensor.of((around + size * random.standard_normal(shape)).astype(np.float32))

    def linear(id, rows, columns):
        bias = sometimes(lambda: tensor(columns, size=0.3), 0.7)
        return e.Linear(id, tensor(rows, columns, size=rows**-0.5), bias)

    def norm(width):
        bias = sometimes(lambda: tensor(width, size=0.2), 0.6)
        return e.Norm(
            tensor(width, size=0.2, around=1), bias, random.choice([1e-12, 0.1]), random.random() < 0.5
        )

    def content(width):
        keys, queries = [(1, 1), (1, 0), (0, 1)][random.integers(3)]
        rows = (*map(int, random.integers(0, 40, 2 * random.integers(1, 30))), 39)
        return e.ContentBias(rows, *(tensor(40, width) if has else None for has in (keys, queries)))

    def attention(number):
        size, key_heads = int(random.choice([6, 26, 32, 64, 70])), int(random.integers(1, 4))
        heads = key_heads * int(random.integers(1, 4))
        biases = (
            sometimes(lambda: e.SlopeBias(tuple(random.random(heads) / 4)), 0.2),
            sometimes(lambda: e.DistanceBias(tensor(2 * random.integers(1, 40) + 1, heads)), 0.2),
            sometimes(lambda: content(heads * size), 0.2),
        )
        turns = random.choice([size // 2, random.integers(1, size // 2)])
        return e.Attention(
            linear(f"{number}.query", hidden, heads * size),
            linear(f"{number}.key", hidden, key_heads * size),
            linear(f"{number}.value", hidden, key_heads * size),
            linear(f"{number}.out", heads * size, hidden),
            heads,
            size**-0.5,
            biases=tuple(filter(None, biases)),
            rotary=sometimes(lambda: e.Rotary(tuple(0.7 ** np.arange(turns)), e.Places())),
            window=sometimes(lambda: int(random.choice([0, 3, 40]))),
            causal=random.random() < 0.3,
            query_norm=sometimes(lambda: norm(size)),
            key_norm=sometimes(lambda: norm(size)),
        )

    def block(number):
        inner = int(random.choice([9, 64, 100, 330]))
        feed_forward = e.FeedForward(
            linear(f"{number}.up", hidden, inner),
            ACTIVATIONS[(seed + 3 * number) % len(ACTIVATIONS)],
            linear(f"{number}.down", inner, hidden),
            sometimes(lambda: linear(f"{number}.gate", hidden, inner)),
        )
        norms = sometimes(lambda: norm(hidden), 0.8), norm(hidden)
        results = [sometimes(lambda: norm(hidden), 0.25) for _ in range(2)]
        return e.Block(
            number, attention(number), norms[0], feed_forward, norms[1], random.random() < 0.5, *results
        )

    hidden = int(random.choice([13, 48, 64, 100, 136]))
    lookup = e.Lookup("words", replace(tensor(VOCABULARY, hidden), name="words"), e.Given("input_ids"))
    firsts = seed % 5 == 4
    return e.Encoder(
        "input_ids",
        e.Padding("attention_mask", 0),
        e.Embeddings((lookup,), norm(hidden)),
        tuple(map(block, range(blocks))),
        head=(e.Output("states", (e.FIRST_TOKEN,) if firsts else ()),),
        first_token_only=firsts,
    )


def random_feeds(seed, length=None, rows=4):
    """A full row, one padded on the right, one with holes, and one padded on the left; then more of each."""
    random = np.random.default_rng(seed)
    length = length or int(random.choice([2, 17, 33, 70, 130]))
    places = np.arange(length)
    kinds = [
        lambda: places >= 0,
        lambda: places <= random.integers(length),
        lambda: (random.random(length) < 0.6) | (places == 0),
        lambda: places >= random.integers(length),
    ]
    mask = np.array([kinds[row % len(kinds)]() for row in range(rows)], np.int64)
    return {"input_ids": random.integers(0, VOCABULARY, mask.shape), "attention_mask": mask}


def random_plan(encoder, seed, share=0.8):
    """int8 for that share of the linear layers, some with channels apart."""
    random, seen, plan = np.random.default_rng(seed), {}, {}
    whole = replace(encoder, first_token_only=False)
    evaluate(
        whole, random_feeds(seed, 40), np.float64, lambda each, x: seen.update({each.id: Channels.of(x)})
    )
    for group in (group for group in groups_of(encoder) if group.origin):
        choice = choose(group, seen[group.first], "int8", realistic=False)
        apart = np.sort(random.permutation(len(choice.smoothing))[: random.choice([0, 0, 1, 8])])
        choice = replace(choice, apart=apart)
        plan |= {id: choice for id in group.weights if random.random() < share}
    return plan
