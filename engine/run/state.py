"""Where each build and each of its steps stands in a run."""

from dataclasses import dataclass, field
from graphlib import TopologicalSorter
from typing import Literal

from engine.api.artifact import Artifact
from engine.api.findings import Findings, Json
from engine.cache.result import Result
from engine.digests import digest_json
from engine.errors import EngineError, Exit, worst
from engine.execute.job import StepFailedError
from engine.host import host_id
from engine.lock.file import LockedBuild
from engine.problems import Problem, RecipeError
from engine.recipe.build import Build, Task
from engine.recipe.dag import wrong_kind
from engine.registry.installed import NOT_INSTALLED
from engine.release.contents import Contents, contents_of
from engine.release.manifest import StepRecord
from engine.report.model import BuildReport, StepReport, StepStatus
from engine.run.keys import Spec


@dataclass(eq=False)
class StepState:
    task: Task
    spec: Spec | None = None
    material: Json | None = None
    result: Result | None = None
    status: StepStatus = "skipped"
    reason: str | None = None
    seconds: float = 0.0
    error: EngineError | None = None

    @property
    def kind(self) -> type[Artifact]:
        assert self.result is not None
        return next(kind for kind in self.task.step.output if kind.__qualname__ == self.result.kind)

    def fail(self, error: EngineError) -> None:
        self.status, self.error, self.result = "failed", error, None
        self.seconds = error.seconds if isinstance(error, StepFailedError) else 0.0

    def record(self) -> StepRecord:
        assert self.spec is not None
        parts = {part: self.spec.material[part] for part in ("uses", "options", "pin")}
        tools = self.spec.material["tools"]
        parts["tools"] = {name: version for name, version in tools.items() if version != NOT_INSTALLED}
        return StepRecord(**parts, inputs=dict(self.task.inputs), output=self.result and self.result.digest)

    def report(self) -> StepReport:
        failure = self.error if isinstance(self.error, StepFailedError) else None
        findings = self.result.findings if self.result else failure.findings if failure else Findings()
        return StepReport(
            **dict(findings),
            id=self.task.id,
            uses=self.task.step.name,
            status=self.status,
            inputs=dict(self.task.inputs),
            key=digest_json(self.material) if self.material else None,
            digest=self.result.digest if self.result else None,
            seconds=round(self.seconds, 3),
            reason=self.reason,
            measured=self._measured(),
            error=self._error_text(),
            log=str(failure.log) if failure and failure.log else None,
        )

    def _measured(self) -> Literal["in this run", "in an earlier run", "on another machine"] | None:
        if self.result and self.result.host != host_id():
            return "on another machine"
        if self.status == "skipped":
            return None
        return "in an earlier run" if self.status == "cached" else "in this run"

    def _error_text(self) -> str | None:
        error, task = self.error, self.task
        if error is None or isinstance(error, RecipeError):
            return str(error) if error else None
        place, hint = task.place, error.hint
        if isinstance(error, StepFailedError):
            place = error.place or task.option_places.get(error.option or "", place)
            hint = error.hint_with_log
        verb = "did not pass" if error.exit_status == Exit.REFUSED else "failed"
        return str(Problem(f"{task.id} {verb}: {error.message}", place, hint))


@dataclass(eq=False)
class BuildState:
    build: Build
    steps: dict[str, StepState]
    """Those that this run wants."""
    errors: list[EngineError] = field(default_factory=list)
    """Those of no one step."""
    released: str | None = None
    files: dict[str, int] = field(default_factory=dict)
    finished: bool = False
    attempt: int = 0
    order: TopologicalSorter[str] = field(init=False)

    def __post_init__(self) -> None:
        self.start_over()

    def start_over(self) -> None:
        self.attempt += 1
        self.order = TopologicalSorter({id: step.task.inputs.values() for id, step in self.steps.items()})
        self.order.prepare()

    @property
    def all_errors(self) -> list[EngineError]:
        return [*self.errors, *(step.error for step in self.steps.values() if step.error)]

    @property
    def exit_status(self) -> Exit:
        return worst(error.exit_status for error in self.all_errors)

    def material_of(self, step: StepState) -> Json:
        """Raises if an input, whose kind was open until it was built, is of the wrong one."""
        assert step.spec is not None
        digests = {}
        for name, other in step.task.inputs.items():
            source, wanted = self.steps[other], step.task.step.inputs[name]
            assert source.result is not None
            if not issubclass(source.kind, wanted):
                raise RecipeError([wrong_kind(step.task.id, wanted, other, (source.kind,), step.task.place)])
            digests[name] = source.result.digest
        return step.spec.with_inputs(digests)

    def records(self) -> dict[str, StepRecord]:
        return {id: step.record() for id, step in self.steps.items()}

    def contents(self) -> Contents:
        """Those of the release, once its steps are done."""
        results = {id: step.result for id, step in self.steps.items() if step.result}
        released = {stem: (task_id, results[task_id]) for stem, task_id in self.build.release.items()}
        return contents_of(self.build.name, self.records(), released)

    def as_locked(self) -> LockedBuild:
        """As far as it is built."""
        done = {id for id, step in self.steps.items() if step.result}
        blobs = self.contents().blobs if done >= set(self.build.release.values()) else {}
        return LockedBuild(
            steps=self.records(),
            release=dict(self.build.release),
            from_var=False,
            files={name: blob.sha256 for name, blob in blobs.items()},
            queries={
                id: step.spec.queries for id, step in self.steps.items() if step.spec and step.spec.queries
            },
        )

    def report(self) -> BuildReport:
        steps = [(self.steps.get(id) or StepState(task)).report() for id, task in self.build.tasks.items()]
        checked = {step.digest for step in steps if step.gates and step.digest}
        digests = {step.id: step.digest for step in steps}
        return BuildReport(
            unchecked=[stem for stem, id in self.build.release.items() if digests[id] not in checked],
            name=self.build.name,
            status="failed" if self.exit_status else "ok" if self.finished else "skipped",
            exit_status=self.exit_status,
            release=self.released,
            files=self.files,
            errors=[str(Problem(error.message, hint=error.hint)) for error in self.errors],
            steps=steps,
        )
