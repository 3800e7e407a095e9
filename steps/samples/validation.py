"""The inputs that a model is validated on, in batches of varied shapes."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import cycle

import numpy as np
from numpy.typing import NDArray

from steps.artifacts import ModelInfo
from steps.model.tensor import Tensors
from steps.samples import Texts, generated_feeds
from steps.samples.batches import (
    TOKENS_PER_BATCH,
    Batch,
    TextBatcher,
    fixed_batch,
    real_tokens,
    row_count,
    take_rows,
)
from steps.text.feeds import fixed_length

_SIZES = (1, 2, 7, 32, 16)
_PROBES = 6
_LONGEST_PROBE = 64
_GENERATED_SHAPES = ((1, 8), (2, 36), (3, 17), (16, 24), (6, 32))
# Not the seed that quantize calibrates with.
_SEED = 1

MakeBatch = Callable[[list[int]], Batch]


@dataclass(frozen=True)
class Batches:
    main: list[Batch]
    """Every input once."""
    together: Batch
    """A few inputs of unlike lengths, so that most of them are padded. The first is of median length."""
    alone: list[Batch]
    """The same few, each by itself."""
    empty: Batch | None = None
    """An empty text, which is measured but not gated."""

    @property
    def asked(self) -> list[Batch]:
        return [*self.all, *filter(None, [self.empty])]

    @property
    def all(self) -> list[Batch]:
        return [*self.main, *self.probes]

    @property
    def probes(self) -> list[Batch]:
        return [self.together, *self.alone]

    @property
    def typical(self) -> Batch:
        """One input of median length, to be timed."""
        return self.alone[0]


def of_texts(data: Texts, batcher: TextBatcher) -> Batches:
    lengths = [batcher.length(data, row) for row in range(len(data.texts))]
    # A shorter and a longer row, so that padding is tried even if all the texts are of one length.
    short, long, empty = range(len(lengths), len(lengths) + 3)
    data = Texts(_with_more_rows(data.texts), data.pairs and _with_more_rows(data.pairs))
    make = partial(batcher.batch, data)
    batches = _plan(lengths, make, batcher.info)
    probes = batches.together.rows
    if len(probes) > 1 and len({lengths[row] for row in probes}) == 1:
        other = short if 0 < batcher.length(data, short) < lengths[probes[0]] else long
        batches = _with_probes(batches.main, [*probes[:-1], other], make)
    return replace(batches, empty=make([empty]) if batcher.length(data, empty) else None)


def _with_more_rows(texts: list[str]) -> list[str]:
    return [*texts, texts[0][:1], f"{texts[0]} and a few more words", ""]


def of_arrays(feeds: Tensors, info: ModelInfo) -> Batches:
    real = _real(feeds, info)
    lengths = [1] * row_count(feeds) if real is None else _ends(real).tolist()
    return _plan(lengths, partial(_trimmed, feeds, info), info)


def generated(info: ModelInfo, half: int | None = None) -> Batches:
    """Each half has a seed of its own."""
    main, start = [], 0
    for feeds in generated_feeds(info, _GENERATED_SHAPES, seed=_SEED + (half or 0)):
        size = row_count(feeds)
        main.append(Batch(feeds, _real(feeds, info), list(range(start, start + size))))
        start += size
    last = main[-1]
    return _with_probes(main, list(range(last.size)), partial(_trimmed, last.feeds, info))


def _trimmed(feeds: Tensors, info: ModelInfo, rows: list[int]) -> Batch:
    """Those rows, without the padding that none of them needs."""
    taken = take_rows(feeds, rows, info)
    real = _real(taken, info)
    if real is not None and fixed_length(info) is None and all(spec.role for spec in info.inputs):
        end = _ends(real).max()
        taken = {name: np.ascontiguousarray(feed[:, :end]) for name, feed in taken.items()}
        real = real[:, :end]
    return Batch(taken, real, rows)


def _real(feeds: Tensors, info: ModelInfo) -> NDArray[np.bool_] | None:
    return real_tokens(feeds, info, info.encoder.pad_id or 0)


def _ends(real: NDArray[np.bool_]) -> NDArray[np.intp]:
    return np.asarray(real.shape[1] - real[:, ::-1].argmax(axis=1))


def _plan(lengths: Sequence[int], make: MakeBatch, info: ModelInfo) -> Batches:
    """Like lengths go together, which spares the source work on padding."""
    order = sorted(range(len(lengths)), key=lambda row: lengths[row])
    main = [make(rows) for rows in _groups(order, lengths, fixed_batch(info))]
    return _with_probes(main, _probes(order, lengths)[: fixed_batch(info)], make)


def _with_probes(main: list[Batch], probes: list[int], make: MakeBatch) -> Batches:
    return Batches(main, make(probes), [make([row]) for row in probes])


def _groups(order: list[int], lengths: Sequence[int], fixed: int | None) -> Iterator[list[int]]:
    start = 0
    for size in cycle([fixed] if fixed else _SIZES):
        rows = order[start : start + size]
        if not rows:
            return
        while not fixed and len(rows) > 1 and len(rows) * lengths[rows[-1]] > TOKENS_PER_BATCH:
            rows.pop()
        start += len(rows)
        yield rows


def _probes(order: list[int], lengths: Sequence[int]) -> list[int]:
    """The median row, then others from the shortest to one that is still quick to run."""
    median = len(order) // 2
    longest = max(lengths[order[median]], _LONGEST_PROBE)
    last = max(place for place, row in enumerate(order) if lengths[row] <= longest)
    if longest * _PROBES > TOKENS_PER_BATCH:
        return [order[median], order[0]]
    shorter = np.linspace(0, median, _PROBES // 2, endpoint=False)
    longer = np.linspace(median, last, _PROBES // 2)[1:]
    return [order[int(place)] for place in (median, *shorter, *longer)]
