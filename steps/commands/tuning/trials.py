"""What building a candidate showed."""

import math
import re
from dataclasses import dataclass

from engine import Gate, Json
from engine.commands import Exit, Outcome
from steps.artifacts import OnnxModel
from steps.commands.tuning.candidates import Candidate
from steps.validate.checks.gates import at_most

_COSTS = ("max_size_mb", "max_latency_ms")
_NUMBER = re.compile(r"-?\d+\.?\d*(e[-+]?\d+)?")


@dataclass(frozen=True)
class Score:
    measure: str
    model: float
    source: float | None
    """None without labels."""
    inputs: int


@dataclass(frozen=True, eq=False)
class Trial:
    candidate: Candidate
    outcome: Outcome
    uncut: Score | None = None
    """For a cut candidate, the score of one that is not, on the same rows."""

    @property
    def error(self) -> str | None:
        """Why it could not be built."""
        report = self.outcome.report
        if report.exit_status == Exit.OK or any(step.failed_gates for step in report.steps):
            return None
        return next(iter([*(step.error for step in report.steps if step.error), *report.errors]))

    @property
    def failed_gates(self) -> list[Gate]:
        gates = [gate for step in self.outcome.report.steps for gate in step.failed_gates]
        score, limit = self.score, self.candidate.validation.max_drop
        # `validate` cuts the reference as it cuts the model, so its own gate cannot see what the cut lost.
        if self.uncut and score and score.source is not None and limit is not None:
            name = f"drop in {score.measure} from the uncut source"
            drop = round(score.source - score.model, 12)
            gates.append(at_most(name, drop, limit, "max_drop", "Allow a smaller cut."))
        return [gate for gate in gates if not gate.passed]

    @property
    def passed(self) -> bool:
        return not (self.error or self.failed_gates)

    @property
    def lost_accuracy(self) -> bool:
        """And so more precision might mend it."""
        return bool(gates := self.failed_gates) and all(gate.option not in (None, *_COSTS) for gate in gates)

    @property
    def distance(self) -> tuple[int, float]:
        """From passing: how many gates it failed, and its widest miss as a share of the limit."""
        return len(self.failed_gates), max(map(_miss, self.failed_gates), default=0)

    @property
    def model(self) -> OnnxModel | None:
        [given] = self.candidate.draft.build.tasks[self.candidate.judge].inputs.values()
        model = self.outcome.artifacts.get(given)
        return model if isinstance(model, OnnxModel) else None

    @property
    def size(self) -> int:
        """In bytes, with a compiled model's library."""
        model = self.model
        return sum(file.stat().st_size for file in (*model.files, model.library) if file) if model else 0

    @property
    def score(self) -> Score | None:
        """None if the model gave no sound answers."""
        details = self._details
        search = details.get("retrieval")
        if metric := details.get("metric"):
            source = self.uncut.source if self.uncut else metric["source"]
            return Score(
                metric["name"], metric["model"], source, search["queries"] if search else details["inputs"]
            )
        if search:
            overlap = search["own"]["overlap"]
            return Score(overlap["name"], overlap["value"], None, search["queries"])
        if not (outputs := details.get("outputs")):
            return None
        lowest = min(each.get("min_cosine", each.get("cosine")) for each in outputs.values())
        return Score("cosine", lowest, None, details["inputs"])

    @property
    def _details(self) -> Json:
        judge = self.candidate.judge
        return next(step.details for step in self.outcome.report.steps if step.id == judge)


def _miss(gate: Gate) -> float:
    measured, limit = _NUMBER.match(gate.measured), _NUMBER.search(gate.limit)
    if not (measured and limit):
        return math.inf
    return abs(float(measured[0]) - float(limit[0])) / (abs(float(limit[0])) or 1)
