"""Finds the layers whose rounding may move a model's spikes from one token to another.

A block that norms first can give a few tokens values hundreds of times the others'. Mostly that is the same
token whatever the rounding. Where tokens are rivals for it, the winner changes the whole row's output.
"""

from dataclasses import replace

import numpy as np

from steps.model import encoder as e
from steps.model.evaluate import evaluate
from steps.model.tensor import Array, Tensor, Tensors

_SPIKE = 100  # Times the median token's peak.
# Several times what int8 adds, so that a few dozen texts show what it does to one in a hundred.
_NOISE = 0.1  # Of the median value of an embedding.
_STEADY = 0.8  # Of its size, which a spike keeps under that noise.
_LEAST_MOVED = 3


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
