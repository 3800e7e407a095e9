"""The metrics, on plain sequences. Each is a total of a row for each example, so that it can be resampled."""

import re
import string
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence, Set
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Rows = NDArray[Any]
Item = tuple[Hashable, str]
"""A place in an example, if it has any, and the class that it is of."""

_PUNCTUATION = str.maketrans("", "", string.punctuation)
_ARTICLES = re.compile(r"\b(a|an|the)\b")


@dataclass(frozen=True)
class Metric:
    tally: Callable[[Sequence[Any], Sequence[Any]], Rows]
    """Of the truth and the predictions."""
    total: Callable[[Rows], Any] = np.mean

    def __call__(self, truth: Sequence[Any], predicted: Sequence[Any]) -> float:
        return float(self.total(self.tally(truth, predicted)))


def each(row: Callable[[Any, Any], Any], total: Callable[[Rows], Any] = np.mean) -> Metric:
    """`row` is of one example's truth and prediction."""
    return Metric(lambda *sides: np.array([row(*pair) for pair in zip(*sides, strict=True)]), total)


def share(rows: Rows) -> float:
    """Each row has a part and a whole."""
    part, whole = rows.sum(axis=0)
    return float(part / whole) if whole else 0.0


def micro_f1(items: Callable[[Any], Iterable[Hashable]]) -> Metric:
    """Over the `items` of all examples together."""

    def row(*sides: Any) -> tuple[int, int]:
        wanted, found = (set(items(side)) for side in sides)
        return 2 * len(wanted & found), len(wanted) + len(found)

    return each(row, share)


def macro_f1(count: int, classes: Sequence[int] | None = None) -> Metric:
    """Of sets of classes: the mean F1 of `classes`, or else of those among the `count` that occur."""

    def tally(truth: Sequence[Set[int]], predicted: Sequence[Set[int]]) -> Rows:
        # A number for each hit and each miss keeps the rows short, however many classes there are.
        codes = [[2 * c + (c in a & b) for c in sorted(a | b)] for a, b in zip(truth, predicted, strict=True)]
        width = max(map(len, codes))
        return np.array([row + [2 * count] * (width - len(row)) for row in codes], np.intp)

    def total(rows: Rows) -> float:
        misses, hits = np.bincount(rows.ravel(), minlength=2 * count)[: 2 * count].reshape(-1, 2).T
        scores = 2 * hits / np.maximum(2 * hits + misses, 1)
        return float(scores[hits + misses > 0 if classes is None else list(classes)].mean())

    return Metric(tally, total)


class ClassScore(NamedTuple):
    precision: float
    recall: float
    f1: float
    support: int


def by_class(truth: Iterable[Iterable[Item]], predicted: Iterable[Iterable[Item]]) -> dict[str, ClassScore]:
    """For the classes that occur on either side."""
    sides = [
        {(row, *item) for row, items in enumerate(rows) for item in items} for rows in (truth, predicted)
    ]
    wanted, found, hits = (Counter(name for *_, name in side) for side in (*sides, sides[0] & sides[1]))
    return {
        name: ClassScore(
            hits[name] / max(found[name], 1),
            hits[name] / max(wanted[name], 1),
            2 * hits[name] / (wanted[name] + found[name]),
            wanted[name],
        )
        for name in wanted | found
    }


def exact_match(answers: Sequence[str], found: str) -> bool:
    return _answer_words(found) in _right_answers(answers)


def answer_f1(answers: Sequence[str], found: str) -> float:
    """Of the words, against the closest of the answers."""
    words = _answer_words(found)
    return max(
        2 * (Counter(right) & Counter(words)).total() / (len(right) + len(words))
        if right
        else float(not words)
        for right in _right_answers(answers)
    )


def _right_answers(answers: Sequence[str]) -> list[list[str]]:
    """To a question that has none, the right answer is an empty one."""
    return [words for answer in answers if (words := _answer_words(answer))] or [[]]


def _answer_words(answer: str) -> list[str]:
    """As SQuAD compares them."""
    return _ARTICLES.sub(" ", answer.lower().translate(_PUNCTUATION)).split()


def spearman(first: ArrayLike, second: ArrayLike) -> float:
    """0 where either side is constant."""
    a, b = (ranks - ranks.mean() for ranks in (_ranks(first), _ranks(second)))
    scale = np.sqrt((a @ a) * (b @ b))
    return float(a @ b / scale) if scale else 0.0


def cosine(first: Floats, second: Floats) -> float:
    return cosine_of_sums((first * second).sum(), (first * first).sum(), (second * second).sum())


def cosine_of_sums(product: float, first_square: float, second_square: float) -> float:
    """Zeros are like zeros, and unlike all else."""
    if first_square == 0 or second_square == 0:
        return float(first_square == second_square)
    return float(np.clip(product / np.sqrt(first_square * second_square), -1, 1))


def _ranks(values: ArrayLike) -> Floats:
    """Equal values share the mean of their ranks."""
    _, groups, counts = np.unique(np.asarray(values), return_inverse=True, return_counts=True)
    return np.asarray((np.cumsum(counts) - (counts - 1) / 2)[groups], np.float64)


ACCURACY = each(lambda truth, predicted: truth == predicted)
SPEARMAN = each(lambda *pair: pair, lambda rows: spearman(*rows.T))
