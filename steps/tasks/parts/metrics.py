"""The metrics, on plain sequences."""

from collections.abc import Hashable, Iterable, Sequence, Set

import numpy as np
from numpy.typing import ArrayLike, NDArray

from steps.tasks.parts.tags import entities

Floats = NDArray[np.float64]


def accuracy(truth: Sequence[Hashable], predicted: Sequence[Hashable]) -> float:
    return sum(a == b for a, b in zip(truth, predicted, strict=True)) / len(truth)


def f1(truth: Sequence[int], predicted: Sequence[int], classes: int) -> float:
    """That of class 1 if there are two classes, else the mean over the classes that occur."""
    scored = [1] if classes == 2 else sorted({*truth, *predicted})
    return float(np.mean([_f1(_places(truth, label), _places(predicted, label)) for label in scored]))


def micro_f1(truth: Sequence[Iterable[Hashable]], predicted: Sequence[Iterable[Hashable]]) -> float:
    """Over all the items that each row has."""
    wanted, found = (
        {(row, item) for row, items in enumerate(rows) for item in items} for rows in (truth, predicted)
    )
    return _f1(wanted, found)


def entity_f1(truth: Sequence[Sequence[str]], predicted: Sequence[Sequence[str]]) -> float:
    """An entity counts only if its type and both its ends are right."""
    return micro_f1(list(map(entities, truth)), list(map(entities, predicted)))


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


def _places(labels: Iterable[int], label: int) -> set[int]:
    return {place for place, each in enumerate(labels) if each == label}


def _f1(wanted: Set[Hashable], found: Set[Hashable]) -> float:
    return 2 * len(wanted & found) / (len(wanted) + len(found)) if wanted or found else 0.0
