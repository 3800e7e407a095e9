"""Measures the model as each step left it, to chart them and to find the step that lost the accuracy."""

from dataclasses import asdict, dataclass

import numpy as np

from engine import Chart, Context
from steps.artifacts import OnnxModel
from steps.validate.batches import Batch
from steps.validate.closeness import compare
from steps.validate.gates import closeness_gates, soundness_gates
from steps.validate.limits import Limits
from steps.validate.recordings import Recording


@dataclass(frozen=True)
class Stage:
    step: str
    size_mb: float
    latency_ms: float | None
    error: float | None
    """Of the worst output. None if it gives nothing that can be compared."""
    within_limits: bool
    recalled: bool
    """Run and timed in an earlier run on the same machine."""


def size_mb(model: OnnxModel) -> float:
    return sum(file.stat().st_size for file in model.files) / 1e6


def measure_stage(model: OnnxModel, run: Recording, source: Recording, batch: Batch, limits: Limits) -> Stage:
    error, passed = None, False
    if batch.digest not in run.run.failures:
        closeness = compare(source.answers([batch]), run.answers([batch]), model.info, limits.rtol)
        if all(gate.passed for gate in soundness_gates(closeness)):
            error = max(each.error for each in closeness.values())
            passed = all(gate.passed for gate in closeness_gates(closeness, limits))
    return Stage(model.info.step, size_mb(model), run.run.latency_ms, error, passed, recalled=not run.fresh)


def culprit(stages: list[Stage]) -> Stage:
    """The first stage that is past the limits, or else the one that added the most error."""
    if failed := next((stage for stage in stages if not stage.within_limits), None):
        return failed
    return stages[int(np.diff([0.0, *(stage.error or 0.0 for stage in stages)]).argmax())]


def report_stages(stages: list[Stage], context: Context) -> None:
    context.findings.details["stages"] = [asdict(stage) for stage in stages]
    steps = [stage.step for stage in stages]
    names = [f"{step} ({i + 1})" if steps.count(step) > 1 else step for i, step in enumerate(steps)]
    earlier = " (uses earlier timings)" if any(stage.recalled for stage in stages) else ""
    for title, unit, values in (
        ("Size", "MB", [stage.size_mb for stage in stages]),
        ("Error on the worst input's batch", "%", [stage.error and 100 * stage.error for stage in stages]),
        (f"Latency for one input{earlier}", "ms", [stage.latency_ms for stage in stages]),
    ):
        known = {name: value for name, value in zip(names, values, strict=True) if value is not None}
        if known:
            context.findings.charts.append(Chart(title=title, unit=unit, values=known))
