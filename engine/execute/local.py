"""Runs a job on this machine and puts its result in the cache."""

import errno
import os
import pickle
import shutil
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from threading import Event

from engine.api.context import Listener
from engine.cache.result import Result
from engine.cache.session import Cache
from engine.cache.trees import KnownFiles, ingest
from engine.execute.job import Job, StepFailedError
from engine.execute.process import POLL_SECONDS, Worker, run_worker, start_worker, tail
from engine.execute.standby import Standby
from engine.files import locked
from engine.host import host_id


@dataclass(frozen=True)
class Done:
    result: Result
    built: bool
    """False if another run got there first."""
    seconds: float = 0.0


def execute(
    job: Job,
    cache: Cache,
    listener: Listener,
    stop: Event,
    recheck: Callable[[], None],
    standby: Standby | None = None,
    later_preloads: Iterable[tuple[str, ...]] = (),
) -> Done:
    """`recheck` raises if what the key was made from changed while the step ran."""
    locks = cache.store.area("locks")
    with _waited_for(locks / f"{job.key}.lock", "waiting for another run of this step", listener, stop):
        if not job.force and (result := cache.look_up(job.key)):
            return Done(result, built=False)
        worker = standby.take(job.preload) if standby else None
        folder = worker.folder if worker else cache.temporary()
        try:
            known = _prepare(job, cache, folder)
            with turn(locks, job.exclusive, listener, stop):
                started = time.monotonic()
                worker = worker or start_worker(folder, job.preload)
                if standby and not job.exclusive:  # Importing would disturb a step that measures time.
                    standby.start(later_preloads)
                try:
                    result = _run(job, cache, worker, known, listener, stop)
                except StepFailedError as error:
                    error.seconds = time.monotonic() - started
                    raise
                finally:
                    _save_memos(folder / "memos", cache, recheck)
                seconds = time.monotonic() - started
        finally:
            if worker:
                worker.life.close()
            shutil.rmtree(folder, ignore_errors=True)
        recheck()
        cache.save(result)
    return Done(result, built=True, seconds=seconds)


def _prepare(job: Job, cache: Cache, folder: Path) -> KnownFiles:
    known = KnownFiles()
    for name, tree in job.inputs.items():
        cache.materialise(tree, folder / "inputs" / name)
        known.learn(tree, folder / "inputs" / name)
    (folder / "out").mkdir(parents=True)
    (folder / "job").write_bytes(pickle.dumps((job, cache.store.folder, cache.folder)))
    return known


def _run(
    job: Job, cache: Cache, worker: Worker, known: KnownFiles, listener: Listener, stop: Event
) -> Result:
    folder, log = worker.folder, cache.store.area("logs") / f"{job.key[:16]}.log"
    try:
        ending = run_worker(worker, log, listener, stop, job.timeout)
    finally:
        changed = known.changed()
        for blob in changed.values():
            cache.discard(blob)
    if changed:
        names = ", ".join(file.name for file in changed)
        raise StepFailedError(
            f"the step wrote to its input {names}", hint="Write new files into context.out."
        )
    outcome = None if ending else pickle.loads((folder / "outcome").read_bytes())
    # On a full disk, libraries fail in any way they like, and the process cannot write down why.
    if not isinstance(outcome, tuple) and shutil.disk_usage(folder).free < 2**20:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(cache.store.folder))
    if outcome is None:
        lines = tail(log) or ["(nothing)"]
        hint = "\n".join(["Its log ends with:", *(f"  {line}" for line in lines)])
        raise StepFailedError(f"its process {ending}", hint=hint, log=log)
    if isinstance(outcome, StepFailedError):
        outcome.log = log
        raise outcome
    kind, deliverable, code, findings, reusable, written = outcome
    files = ingest(cache, folder / "out", known, written)
    return Result(
        material=job.material,
        kind=kind,
        files=files,
        deliverable=deliverable,
        deliverable_code=code,
        findings=findings,
        host=host_id(),
        reusable=reusable,
    )


def _save_memos(folder: Path, cache: Cache, recheck: Callable[[], None]) -> None:
    """Those of a step that failed count too: it is run again with another threshold."""
    if memos := [memo for file in folder.glob("*") if (memo := Result.decode(file.read_bytes(), file.name))]:
        with suppress(StepFailedError, OSError):
            recheck()
            for memo in memos:
                cache.store.write_result(memo, cache.folder)


@contextmanager
def turn(locks: Path, exclusive: bool, listener: Listener, stop: Event) -> Iterator[None]:
    """Steps share the machine, but an exclusive one has it alone, also against other runs on this cache."""
    label = "waiting to run alone" if exclusive else "waiting for a step that runs alone"
    with ExitStack() as held:
        # Whoever waits holds the queue's lock, so later steps cannot starve an exclusive one.
        with _waited_for(locks / f"queue-{host_id()}.lock", label, listener, stop):
            machine = locks / f"machine-{host_id()}.lock"
            held.enter_context(_waited_for(machine, label, listener, stop, shared=not exclusive))
        yield


@contextmanager
def _waited_for(
    lock: Path, label: str, listener: Listener, stop: Event, *, shared: bool = False
) -> Iterator[None]:
    attempts = 0
    while True:
        with locked(lock, wait=False, shared=shared) as held:
            if held:
                if attempts > 1:
                    listener.progress("", None, None, "")
                yield
                return
        attempts += 1
        if attempts == 2:
            listener.progress(label, None, None, "")
        if stop.wait(POLL_SECONDS):
            raise CancelledError
