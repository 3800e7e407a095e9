"""All that can be settled before a step runs: which are wanted, their sources, and the lock's say."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from engine.api.findings import Json
from engine.errors import EngineError, RefusedError, UsageError, did_you_mean
from engine.lock.drift import gone_builds, recipe_drift, unchecked_builds
from engine.lock.file import Lock, LockedBuild, lock_path, read_lock
from engine.problems import shown
from engine.recipe.build import Build, Task
from engine.run.keys import Specs, queries_digest
from engine.run.observer import Observer, StepListener
from engine.run.settings import Settings
from engine.run.state import BuildState, StepState

Locks = Mapping[str, LockedBuild]
"""By build name."""


def require_builds(given: object) -> list[Build]:
    """Callers in Python tend to pass the recipe's path."""
    builds: list[Any] = list(given) if isinstance(given, Iterable) else [given]
    if not all(isinstance(build, Build) for build in builds):
        raise UsageError("expected a list of builds", hint='Pass what load_builds("recipe.yaml") returns.')
    return builds


def read_locks(builds: Iterable[Build]) -> Locks:
    builds = list(builds)
    files = _lock_files(builds)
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


def check_locks(states: list[BuildState], locks: Locks, strict: bool, warn: Callable[[str], None]) -> None:
    """A build that differs from its lock fails if `strict`, and else gets a warning."""
    files = _lock_files(state.build for state in states)
    for state in (state for state in states if not state.exit_status):
        build, path = state.build, shown(lock_path(state.build.recipe))
        command = f"`engine lock {shown(build.recipe)}`"
        if (file := files[build.recipe]) is None:
            if strict:
                message = f"--locked needs {path}, which does not exist"
                state.errors.append(RefusedError(message, hint=f"Write it with {command}."))
            continue
        drift = [f'it has no build named "{build.name}"']
        if build.name in locks:
            drift = list(recipe_drift(locks[build.name], state.as_locked(), build.tasks))
        drift += gone_builds(file, build.siblings) if build.siblings else ()
        if strict and build.siblings and (others := unchecked_builds(file, build.siblings)):
            warn(
                f"{path} also has {', '.join(others)}, which the recipe no longer makes, or only with --var. "
                f"That is not checked; {command} drops it."
            )
        if drift and strict:
            message = "\n".join([f"{build.name} differs from {path}", *drift])
            hint = f"Undo the change, or accept it with {command}."
            if build.name in locks:
                hint += f" `engine restore {shown(build.recipe)}` takes the locked release from the cache."
            state.errors.append(RefusedError(message, hint=hint))
        elif drift:
            more = f" (and {len(drift) - 1} more)" if len(drift) > 1 else ""
            warn(f"{build.name} differs from {path}: {drift[0]}{more}. `engine lock` updates it.")


def _lock_files(builds: Iterable[Build]) -> dict[Path, Lock | None]:
    return {recipe: read_lock(recipe) for recipe in dict.fromkeys(build.recipe for build in builds)}


def _locked_pin(lock: LockedBuild | None, task: Task, options: Json, with_queries: Json) -> Json | None:
    """A pin holds for the options that it was resolved for, whatever the step is called now.

    Another query may name another file or only sign the address afresh. Resolving it again tells which.
    """
    if lock is None:
        return None
    written = task.options.model_dump(by_alias=True, exclude_unset=True)
    for task_id, record in sorted(lock.steps.items(), key=lambda item: item[0] != task.id):
        # An option that a later version added changes nothing unless the recipe sets it.
        known = {name: value for name, value in options.items() if name in record.options or name in written}
        same_queries = lock.queries.get(task_id) == queries_digest(known, with_queries)
        if record.uses == task.step.name and record.options == known and same_queries:
            return record.pin
    return None
