"""The weights of a description that are quantized together, and what is known of their input."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import median
from typing import Literal

import numpy as np

from steps.model import encoder as e
from steps.model.tensor import Array, Tensor

Origin = Literal["bounded", "rectified", "product", "spiky", "other"]
"""What computed an input: a norm or attention; gelu or relu; a product that may be a gelu spelt out; or a
block that norms first, whose stream nothing bounds, so that a few tokens' channels tower over all others."""

# A classifier's head or a table of positions saves next to nothing, and its error goes into every output.
_SMALL_LINEARS = 1 / 16  # Of the median group.
_SMALL_TABLE = 1 / 20  # Of all weights.
_RECTIFIERS = ("gelu", "gelu_tanh", "relu")


@dataclass(frozen=True, eq=False)
class Group:
    """Linear layers that read one input, or lookups in one table."""

    weights: dict[str, Tensor]
    """By id."""
    origin: Origin | None
    """None for lookups."""

    @property
    def first(self) -> str:
        return next(iter(self.weights))

    @property
    def matrix(self) -> Array:
        """The linear layers' weights, side by side."""
        arrays = [tensor.array for tensor in self.weights.values()]
        return np.hstack(arrays) if len(arrays) > 1 else arrays[0]

    @property
    def size(self) -> int:
        return sum(int(np.prod(tensor.shape)) for tensor in self.weights.values())


def groups_of(encoder: e.Encoder) -> Iterator[Group]:
    origin: Origin = "other"
    if isinstance(embeddings := encoder.embeddings, e.Embeddings):
        yield from (Group({lookup.id: lookup.table}, None) for lookup in embeddings.lookups)
        origin = "other" if embeddings.projection else "bounded"
        yield from [_group("bounded", embeddings.projection)] if embeddings.projection else []
    for block in encoder.blocks:
        attention, feed = block.attention, block.feed_forward
        normed: Origin = "spiky" if block.pre_norm else "bounded"
        origin = normed if block.pre_norm else origin
        if encoder.first_token_only and block is encoder.blocks[-1]:
            yield from (_group(origin, attention.query), _group(origin, attention.key, attention.value))
        else:
            yield _group(origin, attention.query, attention.key, attention.value)
        yield _group(normed, attention.out)
        yield _group(normed, *filter(None, [feed.gate, feed.up]))
        yield _group("spiky" if feed.gate else _after(feed.activation, origin), feed.down)
        origin = "other" if block.pre_norm else "bounded"
    heads: dict[tuple[e.Linear, ...], Origin] = {}
    for output in encoder.head:
        reached = origin
        for stage in output.stages:
            heads |= {(stage,): reached} if isinstance(stage, e.Linear) else {}
            heads |= {stage.parts: reached} if isinstance(stage, e.WordWeights) else {}
            reached = _after(stage, reached)
    yield from (_group(reached, *linears) for linears, reached in heads.items())


def worth_quantizing(groups: Sequence[Group], parameters: int) -> list[Group]:
    least = _SMALL_LINEARS * median([group.size for group in groups if group.origin] or [0])
    return [group for group in groups if group.size >= (least if group.origin else _SMALL_TABLE * parameters)]


def _group(origin: Origin, *linears: e.Linear) -> Group:
    return Group({linear.id: linear.weight for linear in linears}, origin)


def _after(stage: e.Stage, before: Origin) -> Origin:
    if stage in (e.FIRST_TOKEN, "identity"):
        return before
    return "bounded" if isinstance(stage, e.Norm) else "rectified" if stage in _RECTIFIERS else "other"
