"""Groups inputs into batches of varied shapes."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import cycle

import numpy as np
from numpy.typing import NDArray

from steps.artifacts import ModelInfo
from steps.onnx.session import Tensors

_SIZES = (1, 2, 7, 32, 16)
# Bounds memory: logits over a vocabulary take up to a megabyte for each token.
_MAX_TOKENS = 512
_PROBES = 6
_LONGEST_PROBE = 64


@dataclass(frozen=True, eq=False)
class Batch:
    rows: list[int]
    """Which inputs these are. The feeds have more rows where a fixed batch axis had to be filled."""
    feeds: Tensors
    """For the source, and for a model without a tokenizer."""
    texts: dict[str, list[str]] = field(default_factory=dict)
    """For a model with a tokenizer."""
    compared: NDArray[np.bool_] | None = None
    """The positions of `[batch, sequence]` at which outputs are compared. Padding never is."""

    @cached_property
    def size(self) -> int:
        return row_count(self.feeds)

    @cached_property
    def shape(self) -> str:
        return "×".join(map(str, next((feed.shape for feed in self.feeds.values()), ())))

    @cached_property
    def digest(self) -> str:
        digest = hashlib.sha256(repr((len(self.rows), self.texts)).encode())
        for name, array in [*self.feeds.items(), ("", np.asarray(self.compared, bool))]:
            digest.update(repr((name, array.dtype, array.shape)).encode() + array.tobytes())
        return digest.hexdigest()


MakeBatch = Callable[[list[int]], Batch]


@dataclass(frozen=True)
class Batches:
    main: list[Batch]
    """Every input once."""
    together: Batch
    """A few inputs of unlike lengths, so that most of them are padded. The first is of median length."""
    alone: list[Batch]
    """The same few, each by itself."""

    @property
    def all(self) -> list[Batch]:
        return [*self.main, self.together, *self.alone]

    @property
    def typical(self) -> Batch:
        """One input of median length, to be timed."""
        return self.alone[0]


def plan_batches(lengths: Sequence[int], make: MakeBatch, info: ModelInfo) -> Batches:
    """Like lengths go together, which spares the source work on padding."""
    order = sorted(range(len(lengths)), key=lambda row: lengths[row])
    main = [make(rows) for rows in _groups(order, lengths, fixed_batch(info))]
    return with_probes(main, _probes(order, lengths)[: fixed_batch(info)], make)


def with_probes(main: list[Batch], probes: list[int], make: MakeBatch) -> Batches:
    return Batches(main, make(probes), [make([row]) for row in probes])


def row_count(feeds: Tensors) -> int:
    return next((len(feed) for feed in feeds.values() if feed.ndim), 1)


def fixed_batch(info: ModelInfo) -> int | None:
    return next(
        (spec.shape[0] for spec in info.inputs if spec.shape and isinstance(spec.shape[0], int)), None
    )


def filled(rows: list[int], info: ModelInfo) -> list[int]:
    """Repeat the last row until a fixed batch axis is full."""
    return rows + rows[-1:] * ((fixed_batch(info) or 0) - len(rows))


def _groups(order: list[int], lengths: Sequence[int], fixed: int | None) -> Iterator[list[int]]:
    start = 0
    for size in cycle([fixed] if fixed else _SIZES):
        rows = order[start : start + size]
        if not rows:
            return
        while not fixed and len(rows) > 1 and len(rows) * lengths[rows[-1]] > _MAX_TOKENS:
            rows.pop()
        start += len(rows)
        yield rows


def _probes(order: list[int], lengths: Sequence[int]) -> list[int]:
    """The median row, then others from the shortest to one that is still quick to run."""
    median = len(order) // 2
    longest = max(lengths[order[median]], _LONGEST_PROBE)
    last = max(place for place, row in enumerate(order) if lengths[row] <= longest)
    if longest * _PROBES > _MAX_TOKENS:
        return [order[median], order[0]]
    shorter = np.linspace(0, median, _PROBES // 2, endpoint=False)
    longer = np.linspace(median, last, _PROBES // 2)[1:]
    return [order[int(place)] for place in (median, *shorter, *longer)]
