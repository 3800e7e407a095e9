"""Measures the model as each step left it, to chart them and to find the step that lost the accuracy."""

from dataclasses import asdict, dataclass, replace

import numpy as np

from engine import Chart, Table
from steps.artifacts import OnnxModel
from steps.samples.batches import Batch
from steps.validate.checks.costs import size_mb
from steps.validate.checks.gates import closeness_gates, soundness_gates
from steps.validate.checks.limits import FLOAT_NOISE
from steps.validate.checks.parity import Parity
from steps.validate.running.recordings import Recording, record_model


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


def check_stages(model: OnnxModel, parity: Parity, batch: Batch, threads: int | None) -> None:
    """A step is blamed for the gates that have failed so far, unless the source itself gives NaN.

    The same batch is run whether any has or not, so that moving a limit runs nothing new.
    """
    findings, typical = parity.context.findings, parity.suite.batches.typical
    stages = [_measure(model, parity.model, parity, batch)]
    for earlier in reversed(model.stages):
        later = stages[0]
        # attach_tokenizer leaves the core as it is, so if the two together are exact, the core is too.
        is_exact = later.error is not None and later.error <= FLOAT_NOISE
        if later.step == "attach_tokenizer" and is_exact and len(stages) > 1:
            stage = replace(later, step=earlier.info.step, size_mb=size_mb(earlier), latency_ms=None)
        else:
            recording = record_model(
                earlier, [batch, typical], typical, threads, parity.context, is_stage=True
            )
            stage = _measure(earlier, recording, parity, batch)
        stages.insert(0, stage)
    findings.details["stages"] = [asdict(stage) for stage in stages]
    findings.charts += _charts(stages)
    expected = (values for answer in parity.source.answers([batch]) for values in answer.values())
    if (failed := findings.failed_gates) and all(np.isfinite(values).all() for values in expected):
        findings.details["lost_at"] = step = _culprit(stages).step
        failed[0].hint = f"The accuracy was first lost in {step}. {failed[0].hint}"
        findings.tables.append(_table(stages))


def _measure(model: OnnxModel, recording: Recording, parity: Parity, batch: Batch) -> Stage:
    error, passed, limits = None, False, parity.limits
    if batch.digest not in recording.run.failures:
        closeness = parity.compare(recording, [batch])
        if all(gate.passed for gate in soundness_gates(closeness)):
            error = max(each.error for each in closeness.values())
            passed = all(gate.passed for gate in closeness_gates(closeness, limits))
    latency = recording.run.latency_ms
    return Stage(model.info.step, size_mb(model), latency, error, passed, recalled=not recording.fresh)


def _culprit(stages: list[Stage]) -> Stage:
    """The first stage that is past the limits, or else the one that added the most error."""
    if failed := next((stage for stage in stages if not stage.within_limits), None):
        return failed
    return stages[int(np.diff([0.0, *(stage.error or 0.0 for stage in stages)]).argmax())]


def _charts(stages: list[Stage]) -> list[Chart]:
    steps = [stage.step for stage in stages]
    names = [f"{step} ({i + 1})" if steps.count(step) > 1 else step for i, step in enumerate(steps)]

    def chart(title: str, unit: str, values: list[float | None]) -> Chart:
        known = {name: value for name, value in zip(names, values, strict=True) if value is not None}
        return Chart(title=title, unit=unit, values=known)

    earlier = " (uses earlier timings)" if any(stage.recalled for stage in stages) else ""
    return [
        chart("Size", "MB", [stage.size_mb for stage in stages]),
        chart(
            "Error on the worst input's batch", "%", [stage.error and 100 * stage.error for stage in stages]
        ),
        chart(f"Latency for one input{earlier}", "ms", [stage.latency_ms for stage in stages]),
    ]


def _table(stages: list[Stage]) -> Table:
    rows = []
    for stage in stages:
        error = "no sound answer" if stage.error is None else f"{stage.error:.3g}"
        rows.append([stage.step, error, "yes" if stage.within_limits else "no"])
    title = "Each step, on the worst input's batch"
    return Table(title=title, columns=["step", "error", "within limits"], rows=rows)
