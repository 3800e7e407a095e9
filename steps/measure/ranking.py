"""Keeps each query's best documents, and scores them as trec_eval does."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steps.samples.qrels import Grades
from steps.tasks.parts.metrics import Floats

Ranking = list[int]
"""Document numbers, the best first."""

_NOTHING = np.iinfo(np.int64).min
_NUMBER_BITS = 32
_MAGNITUDE = 0x7FFFFFFF


class Best:
    """The top of each query's ranking so far. Of equal scores, the higher document number goes first."""

    def __init__(self, barred: NDArray[np.int64], depth: int) -> None:
        self._barred = barred
        self._keys = np.full((len(barred), depth), _NOTHING)

    def add(self, queries: slice, numbers: NDArray[np.int64], scores: NDArray[Any]) -> None:
        """`scores` is `[queries, documents]`."""
        # trec_eval compares 32-bit floats. Their bits sort as integers once the negative ones are flipped.
        bits = (scores.astype(np.float32) + np.float32(0)).view(np.int32).astype(np.int64)
        keys = np.where(bits < 0, bits ^ _MAGNITUDE, bits) << _NUMBER_BITS | numbers
        keys[self._barred[queries, None] == numbers] = _NOTHING
        both = np.hstack([self._keys[queries], keys])
        self._keys[queries] = np.partition(both, len(numbers), axis=1)[:, len(numbers) :]

    def rankings(self) -> list[Ranking]:
        return [(row[row != _NOTHING] % 2**_NUMBER_BITS).tolist() for row in np.sort(self._keys)[:, ::-1]]


def query_scores(metric: str, rankings: Sequence[Ranking], grades: Sequence[Grades]) -> Floats:
    """`metric` is as in `ndcg@10`."""
    measure, depth = _MEASURES[metric.partition("@")[0]], depth_of(metric)
    scores = []
    for ranking, judged in zip(rankings, grades, strict=True):
        relevant = sorted((grade for grade in judged.values() if grade > 0), reverse=True)
        found = [max(judged.get(number, 0), 0) for number in ranking[:depth]]
        scores.append(measure(found, relevant, depth) if any(found) else 0.0)
    return np.array(scores)


def depth_of(metric: str) -> int:
    return int(metric.partition("@")[2])


def overlaps(expected: Sequence[Ranking], found: Sequence[Ranking], depth: int) -> Floats:
    """For each query, the share of the expected top that is in the other."""
    tops = ((set(a[:depth]), b[:depth]) for a, b in zip(expected, found, strict=True))
    return np.array([len(top.intersection(other)) / len(top) if top else 1.0 for top, other in tops])


def _gain(grades: Iterable[int]) -> float:
    return float(sum(grade / np.log2(rank + 1) for rank, grade in enumerate(grades, start=1)))


_MEASURES: dict[str, Callable[[list[int], list[int], int], float]] = {
    "ndcg": lambda found, relevant, depth: _gain(found) / _gain(relevant[:depth]),
    "recall": lambda found, relevant, _: sum(map(bool, found)) / len(relevant),
    "mrr": lambda found, *_: 1 / (1 + list(map(bool, found)).index(True)),
}
