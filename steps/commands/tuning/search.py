"""The order of a search: build on one half of the rows, time, choose, and then check the winner."""

from dataclasses import dataclass, field

from engine import EngineError
from engine.commands import Draft, Outcome, Workshop, say
from steps.commands.tuning.budget import Budget, OutOfTimeError
from steps.commands.tuning.candidates import Candidate
from steps.commands.tuning.choice import Entrant, Goal, best
from steps.commands.tuning.timing import Timing, Workload, time_trials
from steps.commands.tuning.trials import Score, Trial

_BUILDING_SHARE = 0.6
"""Of the budget, once a candidate has passed. The rest is for timing, and for checking the winner."""


@dataclass(frozen=True)
class Check:
    """A chosen candidate on rows that had no part in the choice, and as it would be released."""

    held_out: Trial
    whole: Trial


@dataclass
class Search:
    candidates: list[Candidate]
    goal: Goal
    workload: Workload
    budget: Budget
    workshop: Workshop
    quiet: bool
    trials: dict[str, Trial] = field(default_factory=dict)
    """On the first half."""
    timings: dict[str, Timing] = field(default_factory=dict)
    checks: dict[str, Check] = field(default_factory=dict)
    ties: list[str] = field(default_factory=list)
    winner: Candidate | None = None

    def run(self) -> None:
        """Raises `OutOfTimeError` if the budget ends before a winner is checked."""
        while self.winner is None:
            self._build_what_is_due()
            with self.budget.kept():
                self._time()
                if not (leaders := best(self.entrants, self.goal)):
                    return
                chosen = self.trials[leaders[0].name].candidate
                self.checks[chosen.name] = self._check(chosen)
            if self.checks[chosen.name].whole.passed:
                self.winner, self.ties = chosen, [each.name for each in leaders[1:]]

    def verdict(self, candidate: Candidate) -> Trial | None:
        """The last word on it. None if it was not tried."""
        check = self.checks.get(candidate.name)
        return check.whole if check else self.trials.get(candidate.name)

    @property
    def entrants(self) -> list[Entrant]:
        """Those that are still in the running."""
        return [
            Entrant.of(self.trials[each.name], self.timings[each.name])
            for each in self.candidates
            if self._has_passed(each)
        ]

    @property
    def due(self) -> list[Candidate]:
        """Not yet tried, and worth it."""
        return [each for each in self.candidates if each.name not in self.trials and self._is_due(each)]

    def _has_passed(self, candidate: Candidate) -> bool:
        return bool((trial := self.verdict(candidate)) and trial.passed)

    def _is_due(self, candidate: Candidate) -> bool:
        if candidate.is_cut and self._uncut is None:
            return False
        rescued = [self.verdict(each) for each in candidate.rescues]
        if not all(trial and not trial.passed for trial in rescued):
            return False
        if (
            rescued
            and candidate.ceiling
            and (exact := self.verdict(candidate.ceiling))
            and exact.lost_accuracy
        ):
            return False
        return not rescued or any(trial and trial.lost_accuracy for trial in rescued)

    @property
    def _uncut(self) -> Trial | None:
        return next((t for t in self.trials.values() if t.score and not t.candidate.is_cut), None)

    def _build_what_is_due(self) -> None:
        def has_enough() -> bool:
            is_late = self.budget.spent > _BUILDING_SHARE * self.budget.seconds
            return is_late and any(map(self._has_passed, self.candidates))

        by_name = {each.name: each for each in self.candidates}

        def take(name: str, outcome: Outcome) -> None:
            uncut = self._uncut if by_name[name].is_cut else None
            self.trials[name] = Trial(by_name[name], outcome, uncut.score if uncut else None)

        try:
            while due := self.due:
                # The likeliest winner first, for a budget that ends early. A matrix keeps its own order.
                ordered = due if due[0].draft.choice else due[::-1]
                with self.budget.kept(has_enough):
                    self.workshop.build({each.name: each.on_half(1) for each in ordered}, take)
        except OutOfTimeError:
            if not has_enough():
                raise
        if all(errors := [trial.error for trial in self.trials.values()]):
            raise EngineError(f"no candidate could be built\n{errors[0]}")

    def _time(self) -> None:
        sound = [trial for trial in self.trials.values() if trial.score]
        if len(sound) == len(self.timings):
            return
        if not self.quiet:
            say(f"timing {len(sound)} of the candidates")
        with self.workshop.alone("tune", "timing") as context:
            self.timings = time_trials(sound, self.workload, self.budget.left / 4, context)

    def _check(self, chosen: Candidate) -> Check:
        uncut = self._uncut.candidate if chosen.is_cut and self._uncut else None
        drafts: dict[str, Draft] = {}
        for each in filter(None, [chosen, uncut]):
            drafts |= {f"{each.name}, second half": each.on_half(2), f"{each.name}, all rows": each.draft}
        outcomes: dict[str, Outcome] = {}
        self.workshop.build(drafts, outcomes.__setitem__)

        def trial(candidate: Candidate, rows: str, against: Score | None = None) -> Trial:
            made = Trial(candidate, outcomes[f"{candidate.name}, {rows}"], against)
            if made.error:
                raise EngineError(f"{candidate.name} could not be checked on {rows}\n{made.error}")
            return made

        return Check(
            *(
                trial(chosen, rows, trial(uncut, rows).score if uncut else None)
                for rows in ("second half", "all rows")
            )
        )
