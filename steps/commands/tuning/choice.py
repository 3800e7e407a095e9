"""Which candidates are on the front, and which of them wins."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, get_args

from steps.commands.tuning.timing import Timing
from steps.commands.tuning.trials import Trial

Goal = Literal["latency", "throughput", "size"]
_SIZE_MARGIN = 0.01
TIE_RULE = "the narrower embedding, then a portable model, then the earlier in the table"


@dataclass(frozen=True, eq=False)
class Entrant:
    name: str
    timing: Timing
    size: int
    score: float
    is_compiled: bool = False
    width: float = math.inf

    @classmethod
    def of(cls, trial: Trial, timing: Timing) -> "Entrant":
        assert trial.score
        candidate = trial.candidate
        is_compiled = candidate.option("compile", "targets") is not None
        width = candidate.option("export", "truncate_dim") or math.inf
        return cls(candidate.name, timing, trial.size, trial.score.model, is_compiled, width)

    def beats(self, other: "Entrant", goal: Goal) -> bool:
        if goal == "size":
            return self.size * (1 + _SIZE_MARGIN) < other.size
        return bool(getattr(self.timing, goal).beats(getattr(other.timing, goal)))

    def dominates(self, other: "Entrant") -> bool:
        return self._leads(other) and not other._leads(self)

    def _leads(self, other: "Entrant") -> bool:
        is_better = self.score > other.score or self.width < other.width
        return is_better or any(self.beats(other, goal) for goal in get_args(Goal))


def front(entrants: Sequence[Entrant]) -> list[Entrant]:
    return [each for each in entrants if not any(other.dominates(each) for other in entrants)]


def best(entrants: Sequence[Entrant], goal: Goal) -> list[Entrant]:
    """The winner, and then those that tie with it."""
    unbeaten = [each for each in entrants if not any(other.beats(each, goal) for other in entrants)]
    # Rounds can make a circle of wins, in which nothing is told apart.
    return sorted(unbeaten or entrants, key=lambda each: (each.width, each.is_compiled))
