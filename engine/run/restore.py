"""Releases a lock's outputs from the cache. They are found by digest, as their sources may be gone."""

from collections.abc import Callable

from engine.cache.result import Result
from engine.cache.session import Cache, LostBlobsError
from engine.cache.store import Store
from engine.cache.upkeep import entries
from engine.digests import digest_file
from engine.errors import EngineError, RefusedError, worst
from engine.lock.drift import first_other_file
from engine.lock.file import LockedBuild, lock_path
from engine.problems import shown
from engine.recipe.build import Build
from engine.release.contents import contents_of
from engine.release.manifest import StepRecord
from engine.release.publish import publish, refuse_foreign_folder, refuse_unusable_folder
from engine.report.model import RunReport
from engine.report.write import write_reports
from engine.run.observer import Observer, WarningOnce
from engine.run.prepare import read_locks, select
from engine.run.settings import Settings
from engine.run.state import BuildState

_REBUILD = (
    "Name the cache that built it with --cache-dir, or put the sources back and use `engine run --locked`."
)


def restore(builds: list[Build], settings: Settings, observer: Observer) -> RunReport:
    locks, states = read_locks(builds), select(builds, settings)
    store, watcher = Store(settings.cache_dir), WarningOnce(observer)
    refuse_unusable_folder(settings.out)
    for build in builds:
        refuse_foreign_folder(settings.out / build.name)
    with store.run_folder() as folder:
        cache, results = Cache(store, folder, watcher.warn), [entry.result for entry in entries(store)]
        for state in states:
            try:
                lock = _fitting(state.build, locks.get(state.build.name))
                _restore(state, lock, results, cache, settings, watcher.warn)
            except EngineError as error:
                state.errors.append(error)
    status = worst(state.exit_status for state in states)
    return RunReport(builds=[s.report() for s in states], warnings=watcher.warnings, exit_status=status)


def _fitting(build: Build, lock: LockedBuild | None) -> LockedBuild:
    """The recipe gives the order of the steps, which a lock does not keep."""
    path, hint = shown(lock_path(build.recipe)), "Take the recipe and its lock from the same commit."
    if lock is None:
        raise RefusedError(f"{path} does not exist, or has no build named {build.name}", hint=hint)
    locked = {id: (step.uses, step.inputs) for id, step in lock.steps.items()}
    written = {id: (task.step.name, task.inputs) for id, task in build.tasks.items()}
    if (locked, lock.release) != (written, build.release):
        raise RefusedError(f"{build.name} has other steps or another `release` than in {path}", hint=hint)
    return lock


def _restore(
    state: BuildState,
    lock: LockedBuild,
    results: list[Result],
    cache: Cache,
    settings: Settings,
    warn: Callable[[str], None],
) -> None:
    build, path = state.build, shown(lock_path(state.build.recipe))
    records: dict[str, StepRecord] = {}
    released: dict[str, Result] = {}
    for id, step in state.steps.items():
        record = lock.steps[id].model_copy(update={"inputs": dict(step.task.inputs)})
        if result := next((each for each in results if _is_of(each, record, lock)), None):
            step.result, step.material, step.status = result, result.material, "cached"
            # The lock has sorted them, and a manifest has them as the step did.
            record.options = result.material["options"]
            record.tools = {
                tool: record.tools[tool] for tool in result.material["tools"] if tool in record.tools
            }
            released[id] = result
        elif id in build.release.values():
            raise EngineError(f"the cache no longer has the output of {id} that {path} names", hint=_REBUILD)
        records[id] = record
    contents = contents_of(
        build.name, records, {stem: (id, released[id]) for stem, id in build.release.items()}
    )
    if other := first_other_file(lock.files, {name: blob.sha256 for name, blob in contents.blobs.items()}):
        raise RefusedError(f"the cached {build.name} differs from {path}: {other}", hint=_REBUILD)
    try:
        publish(contents, settings.out / build.name, cache, digest_file, warn)
    except LostBlobsError:
        raise EngineError(f"the cache has lost files that {path} names", hint=_REBUILD) from None
    state.released, state.finished = shown(settings.out / build.name), True
    state.files = {file: blob.size for file, blob in contents.blobs.items()}
    write_reports(state.report(), settings.out)


def _is_of(result: Result, record: StepRecord, lock: LockedBuild) -> bool:
    """Equal bytes are not enough: its findings, such as gates, must be those of the locked step."""
    inputs = {name: lock.steps[id].output for name, id in record.inputs.items()}
    wanted = {"uses": record.uses, "options": record.options, "pin": record.pin, "inputs": inputs}
    return (
        all(result.material.get(part) == value for part, value in wanted.items())
        and record.tools.items() <= result.material["tools"].items()
        and result.digest == record.output
    )
