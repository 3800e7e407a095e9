"""Builds drafts for a command that compares them. Nothing is released."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from threading import Event

from engine.api.artifact import Artifact
from engine.api.context import PinContext
from engine.api.findings import Json
from engine.cache.store import Store
from engine.errors import Exit
from engine.execute.local import turn
from engine.lock.file import LockedBuild
from engine.recipe.draft import Draft
from engine.report.model import BuildReport
from engine.run.observer import Observer, StepListener, WarningOnce
from engine.run.prepare import read_locks
from engine.run.runner import open_run
from engine.run.settings import Settings
from engine.run.state import BuildState


@dataclass(frozen=True)
class Outcome:
    report: BuildReport
    artifacts: Mapping[str, Artifact]
    """By step id, those that a step with gates was given. They last as long as the workshop."""
    pins: Mapping[str, Json]
    """By step id, for those that pinned something."""


@dataclass(frozen=True)
class Workshop:
    settings: Settings
    observer: Observer
    folder: Path

    @classmethod
    @contextmanager
    def open(cls, settings: Settings, observer: Observer) -> Iterator["Workshop"]:
        settings.check()
        with Store(settings.cache_dir).run_folder() as folder:
            yield cls(replace(settings, keep_going=True), WarningOnce(observer), folder)

    def build(self, drafts: Mapping[str, Draft], take: Callable[[str, Outcome], None]) -> None:
        """As one graph, earlier ones first. `take` gets each that passed or failed, even if interrupted."""
        builds = [replace(draft.build, name=name) for name, draft in drafts.items()]
        locked = read_locks(draft.build for draft in drafts.values())
        pins = {
            name: _following(each, locked[own])
            for name, each in drafts.items()
            if (own := each.build.name) in locked
        }
        with open_run(builds, self.settings, self.observer, pins) as run:

            def hand_over(state: BuildState) -> None:
                report, artifacts = state.report(), {}
                for task_id in {id for step in report.steps if step.gates for id in step.inputs.values()}:
                    step = state.steps[task_id]
                    assert step.result
                    if not (folder := self.folder / step.result.digest).exists():
                        run.cache.materialise(step.result.files, unfinished := run.cache.temporary())
                        unfinished.rename(folder)
                    artifacts[task_id] = step.kind(folder)
                specs = {id: step.spec for id, step in state.steps.items() if step.spec}
                pinned = {id: spec.material["pin"] for id, spec in specs.items() if spec.material["pin"]}
                take(state.build.name, Outcome(report, artifacts, pinned))

            status = run.carry_out(hand_over).exit_status
            for state in (state for state in run.states if state.exit_status):
                hand_over(state)
        if status == Exit.INTERRUPTED:
            raise KeyboardInterrupt

    @contextmanager
    def alone(self, name: str, job: str) -> Iterator[PinContext]:
        """No step of any run on this cache works meanwhile."""
        store, listener = Store(self.settings.cache_dir), StepListener(self.observer, name, job)
        with turn(store.area("locks"), True, listener, Event()):
            yield PinContext(
                downloads=store.area("downloads"), offline=self.settings.offline, _listener=listener
            )


def _following(draft: Draft, lock: LockedBuild) -> LockedBuild:
    """With the draft's changes, since a pin holds only for the options that the lock has beside it."""
    steps = dict(lock.steps)
    for task_id in draft.changed.keys() & steps.keys() & draft.build.tasks.keys():
        now = draft.build.tasks[task_id].options.model_dump(mode="json", by_alias=True)
        options = steps[task_id].options | {name: now[name] for name in draft.changed[task_id]}
        steps[task_id] = steps[task_id].model_copy(update={"options": options})
    return lock.model_copy(update={"steps": steps})
