"""How far a model's score falls below another's on the same examples, and how sure that figure is."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

_RESAMPLES = 1000
_PERCENTILES = (2.5, 97.5)
# What shows in none of n examples may still happen to 3 in n, at the same 95%.
_UNSEEN = 3


@dataclass(frozen=True)
class Drop:
    source: float
    model: float
    low: float
    high: float
    """The ends of the drop's 95% interval."""
    standard_error: float
    examples: int

    @property
    def value(self) -> float:
        return _rounded(self.source - self.model)

    @property
    def chance(self) -> float:
        """The standard error if neither were better: the spread about zero, and not about this drop."""
        return math.hypot(self.standard_error, self.value / math.sqrt(self.examples))

    def settles(self, limit: float) -> bool:
        """Whether there are enough examples to tell on which side of `limit` the drop lies."""
        return self.low > limit or max(self.high, _UNSEEN / self.examples) <= limit


def examples_needed(limit: float) -> int:
    """The fewest that can show a drop to be within `limit`, which is above zero."""
    return math.ceil(_rounded(_UNSEEN / limit))


def paired_drop(source: ArrayLike, model: ArrayLike, total: Callable[[NDArray[Any]], Any] = np.mean) -> Drop:
    """By a seeded bootstrap. Each side has a row for each example, and `total` makes a score of such rows."""
    before, after = np.asarray(source), np.asarray(model)
    count, random = len(before), np.random.default_rng(0)
    draws = (random.integers(count, size=count) for _ in range(_RESAMPLES))
    drops = [0.0] if np.array_equal(before, after) else [total(before[at]) - total(after[at]) for at in draws]
    low, high = map(_rounded, np.percentile(drops, _PERCENTILES))
    return Drop(float(total(before)), float(total(after)), low, high, _rounded(np.std(drops)), count)


def _rounded(value: Any) -> float:
    """So that 1 row in 100 is a drop of 0.01 and not a hair more."""
    return round(float(value), 12) + 0.0
