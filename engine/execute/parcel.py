"""A job wrapped for a machine that shares no disk with this one, and what that machine does with it."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from engine.cache.remote import Remote
from engine.cache.result import Blob, Tree
from engine.cache.session import Cache, LostBlobsError
from engine.cache.store import Store, default_folder
from engine.digests import visible_files
from engine.errors import EngineError, from_os_error
from engine.execute.job import Job, StepFailedError
from engine.execute.local import Done, execute
from engine.host import PLATFORM
from engine.registry.code import code_files, differing_code, forget_files, installed_code
from engine.registry.installed import tool_version


@dataclass(frozen=True)
class Parcel:
    job: Job
    remote: str
    paths: tuple[Tree, ...]
    """For each of the job's paths, a tree that holds it under its own name."""
    plugins: Mapping[str, Tree]
    code: Mapping[str, str]
    """The digests of the installed files that the step is made of."""


@dataclass
class Receipt:
    worker: str
    outcome: Done | EngineError | None = None
    lost: frozenset[Blob] = frozenset()
    """Inputs that the remote cache did not have intact."""
    warnings: list[str] = field(default_factory=list)

    def progress(self, label: str, done: int | None, total: int | None, unit: str) -> None:
        """A worker's progress is not relayed."""

    def warn(self, message: str) -> None:
        self.warnings.append(message)


def wrap(job: Job, cache: Cache) -> Parcel:
    """Put all that the job reads on the remote cache."""
    assert cache.remote is not None
    paths = tuple({name: cache.add(file) for name, file in _files_at(path).items()} for path in job.paths)
    plugins: dict[str, Tree] = {package: {} for package in job.plugins}
    for module in job.plugin_modules:
        own = {name: file for name, file in code_files(module).items() if name.startswith("plugin/")}
        plugins[module.partition(".")[0]] |= {name: cache.add(file) for name, file in own.items()}
    cache.upload(blob for tree in (*job.inputs.values(), *paths, *plugins.values()) for blob in tree.values())
    return Parcel(job, cache.remote.url, paths, plugins, installed_code(job.module))


def deliver(parcel: Parcel) -> Receipt:
    """Runs on a Dask worker, with that worker's own cache."""
    from distributed import get_worker

    receipt, store = Receipt(f"the worker {get_worker().address}"), Store(default_folder().absolute())
    try:
        _refuse_other_tools(parcel, receipt.worker)
        remote = Remote(parcel.remote, writable=True, warn=receipt.warn)
        with store.run_folder() as folder, _until_cancelled() as stop:
            cache = Cache(store, folder, receipt.warn, remote)
            try:
                done = execute(_unwrap(parcel, cache), cache, receipt, stop, recheck=lambda: None)
                if not done.built:
                    cache.save(done.result)
                receipt.outcome = done
            except LostBlobsError as error:
                receipt.lost, receipt.outcome = cache.not_on_remote, error
        if not remote.working:
            hint = "Give each worker the remote cache's address and credentials."
            receipt.lost = frozenset()
            raise StepFailedError(f"{receipt.worker} cannot use the remote cache", hint=hint)
    except (EngineError, OSError) as error:
        receipt.outcome = from_os_error(error) if isinstance(error, OSError) else error
        if isinstance(error, StepFailedError) and error.log:
            error.hint = "\n".join(filter(None, [error.hint, f"It ran on {receipt.worker}."]))
    return receipt


def _files_at(path: Path) -> dict[str, Path]:
    if path.is_dir():
        return {f"{path.resolve().name}/{name}": file for name, file in visible_files(path).items()}
    return {path.name: path}


def _unwrap(parcel: Parcel, cache: Cache) -> Job:
    def place(tree: Tree) -> Path:
        """The one file or folder at the tree's top."""
        cache.materialise(tree, folder := cache.temporary())
        return next(folder.iterdir(), folder)

    return replace(
        parcel.job,
        paths=tuple(map(place, parcel.paths)),
        plugins={package: place(tree) for package, tree in parcel.plugins.items()},
        downloads=cache.store.area("downloads"),
    )


def _refuse_other_tools(parcel: Parcel, worker: str) -> None:
    """Its result would be stored under a key that names other versions."""
    material = parcel.job.material
    forget_files()  # A worker outlives upgrades.
    here = {name: tool_version(name) for name in material["tools"]} | {"the platform": PLATFORM}
    wanted = material["tools"] | {"the platform": material["platform"]}
    found = [f"{name} is {here[name]}, not {wanted[name]}" for name in wanted if here[name] != wanted[name]]
    found = found or [f"its {name} is another" for name in differing_code(parcel.code)]
    if found:
        hint = "Install the same versions on every machine."
        raise StepFailedError(f"{worker} is refused: {'; '.join(found[:5])}", hint=hint)


@contextmanager
def _until_cancelled() -> Iterator[threading.Event]:
    """An event that is set when the client gives the running task up, as Dask cannot stop a thread."""
    from distributed import get_worker
    from distributed.worker import thread_state

    worker, key, stop = get_worker(), thread_state.key, threading.Event()

    def watch() -> None:
        while not stop.wait(0.2):
            if (task := worker.state.tasks.get(key)) is None or task.state == "cancelled":
                stop.set()

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield stop
    finally:
        stop.set()
