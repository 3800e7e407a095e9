"""What a run would do, and why, without running a step."""

from typing import Literal

from engine.cache.session import Cache
from engine.digests import digest_json
from engine.document import Document
from engine.errors import EngineError, Exit, worst
from engine.recipe.build import Build
from engine.redact import redact
from engine.run import explain
from engine.run.observer import Observer
from engine.run.prepare import read_locks, require_builds
from engine.run.runner import open_run
from engine.run.settings import Settings
from engine.run.state import BuildState, StepState

Forecast = Literal["cached", "run", "maybe", "failed", "skipped"]


class PlannedStep(Document):
    id: str
    uses: str
    inputs: dict[str, str]
    status: Forecast
    """`maybe`: it runs only if a step before it gives other bytes than last time."""
    reason: str = ""
    key: str | None = None


class PlannedBuild(Document):
    name: str
    release: dict[str, str]
    steps: list[PlannedStep]


class Plan(Document):
    version: Literal[1] = 1
    builds: list[PlannedBuild]
    errors: list[str]
    warnings: list[str]
    exit_status: Exit


def plan(builds: list[Build], settings: Settings | None = None, observer: Observer | None = None) -> Plan:
    settings, builds = settings or Settings(), require_builds(builds)
    with open_run(builds, settings, observer or Observer(), read_locks(builds)) as this:
        this.check_locks()
        planned = [_plan_build(state, this.cache, settings) for state in this.states]
    reports = [state.report() for state in this.states]
    errors = [
        text for build in reports for text in (*build.errors, *(step.error for step in build.steps)) if text
    ]
    status = worst(state.exit_status for state in this.states)
    return Plan(builds=planned, errors=errors, warnings=this.observer.warnings, exit_status=status)


def _plan_build(state: BuildState, cache: Cache, settings: Settings) -> PlannedBuild:
    history = explain.earlier(cache.store, state.build)
    steps = []
    for task in state.build.tasks.values():
        step = state.steps.get(task.id) or StepState(task)
        status, reasons = _forecast(state, step, cache, history.get(task.id), task.id in settings.force)
        steps.append(
            PlannedStep(
                id=task.id,
                uses=task.step.name,
                inputs=dict(task.inputs),
                status=status,
                reason="; ".join(reasons),
                key=digest_json(step.material) if step.material else None,
            )
        )
    return PlannedBuild(name=state.build.name, release=dict(state.build.release), steps=steps)


def _forecast(
    state: BuildState, step: StepState, cache: Cache, before: dict[str, object] | None, forced: bool
) -> tuple[Forecast, list[str]]:
    if step.spec is None:
        return ("failed", [redact(step.error.message)]) if step.error else ("skipped", [])
    if unbuilt := [other for other in step.task.inputs.values() if state.steps[other].result is None]:
        own = ["--force"] if forced else explain.reasons(step.task, before, step.spec.material)
        return ("run", own) if own else ("maybe", [f"if the output of {' or '.join(unbuilt)} changes"])
    try:
        step.material = state.material_of(step)
    except EngineError as error:
        step.fail(error)
        return "failed", ["its input is of the wrong kind"]
    if not forced and (result := cache.look_up(digest_json(step.material))):
        step.result = result
        return "cached", []
    return "run", explain.why(step.task, before, step.material, forced)
