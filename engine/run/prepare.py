"""All that can be settled before a step runs: which are wanted, their sources, and the lock's say."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial

from engine.api.findings import Json
from engine.errors import EngineError, RefusedError, UsageError, did_you_mean
from engine.lock.drift import recipe_drift
from engine.lock.file import LockedBuild, lock_path, read_lock
from engine.recipe.build import Build, Task
from engine.recipe.problems import shown
from engine.run.keys import Specs
from engine.run.observer import Observer, StepListener
from engine.run.settings import Settings
from engine.run.state import BuildState, StepState

Locks = Mapping[str, LockedBuild]
"""By build name."""


def read_locks(builds: Iterable[Build]) -> Locks:
    builds = list(builds)
    files = {recipe: read_lock(recipe) for recipe in {build.recipe for build in builds}}
    return {
        b.name: lock.builds[b.name] for b in builds if (lock := files[b.recipe]) and b.name in lock.builds
    }


def select(builds: list[Build], settings: Settings) -> list[BuildState]:
    """The builds and steps that the flags ask for."""
    ids = {task_id for build in builds for task_id in build.tasks}
    for flag, task_id in (("--until", settings.until), *(("--force", forced) for forced in settings.force)):
        if task_id is not None and task_id not in ids:
            raise UsageError(f"{flag} {task_id}: no step has that id", hint=did_you_mean(task_id, ids))
    states = []
    for build in builds:
        wanted = build.leading_to(settings.until) if settings.until else build.tasks.keys()
        states.append(
            BuildState(build, {id: StepState(task) for id, task in build.tasks.items() if id in wanted})
        )
    if late := [id for id in settings.force if not any(id in state.steps for state in states)]:
        raise UsageError(
            f"--force {late[0]}: --until {settings.until} stops before it", hint="Drop one of them."
        )
    return states


def specify(state: BuildState, specs: Specs, lock: LockedBuild | None, observer: Observer) -> None:
    """Hash the user's files and pin the remote sources. A step for which that fails has failed."""
    for step in state.steps.values():
        listener = StepListener(observer, state.build.name, step.task.id)
        try:
            step.spec = specs.of(step.task, listener, partial(_locked_pin, lock, step.task))
        except EngineError as error:
            step.fail(error)
            observer.finished(state.build.name, step.report())
            return


def check_lock(
    state: BuildState, lock: LockedBuild | None, strict: bool, warn: Callable[[str], None]
) -> None:
    build = state.build
    path = lock_path(build.recipe)
    if lock is None:
        drift = [f'it has no build named "{build.name}"'] if path.exists() else []
    else:
        drift = list(recipe_drift(lock, state.as_locked(), build.tasks))
    hint = f"Undo the change, or accept it with `engine lock {shown(build.recipe)}`."
    if strict and not path.exists():
        hint = f"Write it with `engine lock {shown(build.recipe)}`."
        state.errors.append(RefusedError(f"--locked needs {shown(path)}, which does not exist", hint=hint))
    elif strict and drift:
        state.errors.append(
            RefusedError("\n".join([f"{build.name} differs from {shown(path)}", *drift]), hint=hint)
        )
    elif drift:
        more = f" (and {len(drift) - 1} more)" if len(drift) > 1 else ""
        warn(f"{build.name} differs from {shown(path)}: {drift[0]}{more}. `engine lock` updates it.")


def _locked_pin(lock: LockedBuild | None, task: Task, options: Json, queries: str | None) -> Json | None:
    """A pin holds for the options that it was resolved for, whatever the step is called now.

    Another query may name another file or only sign the address afresh. Resolving it again tells which.
    """
    if lock is None:
        return None
    for task_id, record in sorted(lock.steps.items(), key=lambda item: item[0] != task.id):
        # An option that a later version added, and that is unset, changes nothing.
        same_options = _given(record.options) == _given(options) and lock.queries.get(task_id) == queries
        if record.uses == task.step.name and same_options:
            return record.pin
    return None


def _given(options: Json) -> Json:
    return {name: value for name, value in options.items() if value not in (None, {}, [])}
