"""Finds the layers whose rounding may move a model's spikes from one token to another.

A block that norms first can give a few tokens values hundreds of times the others'. Mostly that is the same
token whatever the rounding. Where tokens are rivals for it, the winner changes the whole row's output.
"""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from engine import StepError
from steps.artifacts import ModelInfo
from steps.model import encoder as e
from steps.model.evaluate import evaluate
from steps.model.tensor import Array, Tensor, Tensors
from steps.quant.groups import groups_of, worth_quantizing
from steps.samples import calibration_texts
from steps.text import load_tokenizer
from steps.text.feeds import token_feeds
from steps.text.files import has_tokenizer

_SPIKE = 100  # Times the median token's peak.
# Several times what int8 adds, so that a few dozen texts show what it does to one in a hundred.
_NOISE = 0.1  # Of the median value of an embedding.
_STEADY = 0.8  # Of its size, which a spike keeps under that noise.
_LEAST_MOVED = 3
_TRIAL_TOKENS = 16  # Of each text, so that a base-size model takes seconds.


@dataclass(frozen=True)
class Unsteady:
    layer: int
    exclude: list[str | int]
    """The option of `quantize` that spares all that comes before it."""
    earlier_linears: frozenset[str]

    @property
    def reason(self) -> str:
        return (
            f"In layer {self.layer}, this model gives one token or another huge values, "
            "and any earlier rounding can tip the choice."
        )


def find_unsteady(encoder: e.Encoder, info: ModelInfo, tokenizer: Path) -> Unsteady | None:
    """On the starts of the built-in texts, if there is a tokenizer in that folder."""
    if not (has_tokenizer(tokenizer) and any(block.pre_norm for block in encoder.blocks)):
        return None
    length = min(_TRIAL_TOKENS, info.encoder.max_length or _TRIAL_TOKENS)
    source = load_tokenizer(tokenizer, info.text.special_tokens if info.text else None)
    feeds = token_feeds(info, source.encode(list(calibration_texts()), None, max_length=length))
    try:
        layer = unsteady_layer(encoder, feeds)
    except IndexError:
        raise StepError("the tokenizer gives ids that the model lacks") from None
    if not layer:
        return None
    groups = list(groups_of(encoder))
    quantized = worth_quantizing(groups, sum(group.size for group in groups))
    tables = [group.first for group in quantized if not group.origin]
    linears = frozenset(linear.id for block in encoder.blocks[:layer] for linear in block.linears)
    return Unsteady(layer, [*tables, *range(layer)], linears)


def unsteady_layer(encoder: e.Encoder, feeds: Tensors) -> int | None:
    """The last layer whose spikes move when a little noise is added to the embeddings."""
    encoder = replace(encoder, head=(), first_token_only=False)
    exact = _token_peaks(encoder, feeds)
    spiky = [layer for layer, peaks in enumerate(exact) if _are_spikes(peaks).any()]
    if not spiky:
        return None
    noisy = _token_peaks(_with_noise(replace(encoder, blocks=encoder.blocks[: spiky[-1] + 1]), feeds), feeds)

    def moved(layer: int) -> int:
        low, high = np.sort([exact[layer], noisy[layer]], axis=0)
        return int((_are_spikes(high) & (low < _STEADY * high)).sum())

    return max((layer for layer in spiky if moved(layer) >= _LEAST_MOVED), default=None)


def _are_spikes(peaks: Array) -> Array:
    return np.asarray(peaks > _SPIKE * np.median(peaks))


def _token_peaks(encoder: e.Encoder, feeds: Tensors) -> list[Array]:
    """Inside each layer's feed-forward part, where spikes arise."""
    downs, peaks = {block.feed_forward.down.id for block in encoder.blocks}, []

    def look(linear: e.Linear, rows: Array) -> None:
        if linear.id in downs:
            peaks.append(np.abs(rows).max(axis=1))

    with np.errstate(all="ignore"):
        evaluate(encoder, feeds, observe=look)
    return peaks


def _with_noise(encoder: e.Encoder, feeds: Tensors) -> e.Encoder:
    embeddings = encoder.embeddings
    assert isinstance(embeddings, e.Embeddings)
    ids = feeds[encoder.tokens]
    words = embeddings.lookups[0].table.array[np.unique(ids)]
    by_place = np.random.default_rng(0).standard_normal((ids.shape[1], words.shape[1]), np.float32)
    noise = e.Lookup("noise", Tensor.of(by_place * _NOISE * np.median(np.abs(words))), e.Places())
    return replace(encoder, embeddings=replace(embeddings, lookups=(*embeddings.lookups, noise)))
