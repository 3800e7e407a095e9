"""Starts a step's process, relays its events, and sees that it never outlives the run."""

import json
import os
import select
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from io import FileIO
from pathlib import Path
from threading import Event

from engine.api.context import Listener
from engine.redact import redact

POLL_SECONDS = 0.05


@dataclass(frozen=True)
class Worker:
    """A step's process, which waits for its job to be put in `folder`."""

    folder: Path
    process: "subprocess.Popen[bytes]"
    events: FileIO
    life: ExitStack
    """Closing it kills the process, and all that it started."""


def start_worker(folder: Path, preload: Sequence[str] = ()) -> Worker:
    (folder / "scratch").mkdir(parents=True, exist_ok=True)
    environment = os.environ | {
        "PYTHONHASHSEED": "0",
        "PYTHONIOENCODING": "utf-8:backslashreplace",
        "PYTHONUNBUFFERED": "1",
        "TMPDIR": str(folder / "scratch"),
    }
    reader, writer = os.pipe()
    with ExitStack() as life, os.fdopen(writer, "wb"), (folder / "log").open("wb") as output:
        events = life.enter_context(FileIO(reader))
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", "engine.execute.worker", str(folder), str(writer), *preload],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=subprocess.STDOUT,
            pass_fds=[writer],
            env=environment,
            process_group=life.enter_context(_guarded_group()),
        )
        life.enter_context(process)
        life.callback(process.kill)
        return Worker(folder, process, events, life.pop_all())


def run_worker(
    worker: Worker, log: Path, listener: Listener, stop: Event, timeout: float | None
) -> str | None:
    """Run the job in its folder. Returns how the process ended if it left no outcome."""
    process, events = worker.process, worker.events
    deadline = time.monotonic() + (timeout or float("inf"))
    try:
        (worker.folder / "log").replace(log)
        assert process.stdin
        with suppress(BrokenPipeError), process.stdin as go:
            go.write(b"go")
        unread, more = b"", b"."
        while more or process.poll() is None:
            if stop.is_set():
                raise CancelledError
            if time.monotonic() > deadline:
                return f"was stopped after its `timeout` of {timeout:g} seconds"
            more = events.read(2**16) if select.select([events], [], [], POLL_SECONDS)[0] else b""
            *lines, unread = (unread + more).split(b"\n")
            for name, *arguments in map(json.loads, lines):
                getattr(listener, name)(*arguments)
            if not more:
                with suppress(subprocess.TimeoutExpired):
                    process.wait(POLL_SECONDS)
    finally:
        worker.life.close()
        _redact_log(log)
    return None if (worker.folder / "outcome").exists() else _ending(process.returncode)


def tail(log: Path, lines: int = 12) -> list[str]:
    with log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - 2**14))
        text = file.read().decode(errors="replace")
    return [line[:200] for line in text.splitlines() if line.strip()][-lines:]


def _redact_log(log: Path) -> None:
    """Libraries quote the addresses that they fail on, credentials and all."""
    with suppress(FileNotFoundError):
        text = log.read_bytes().decode(errors="surrogateescape")
        if (clean := redact(text)) != text:
            log.write_bytes(clean.encode(errors="surrogateescape"))


@contextmanager
def _guarded_group() -> Iterator[int]:
    """A process group that is killed when the block ends or this process dies, even by SIGKILL.

    Its leader waits on a pipe that only this process writes to. A thread in the worker could not do that
    job: it would wait for the interpreter's lock while a native library holds it.
    """
    with subprocess.Popen(
        ["/bin/sh", "-c", "read _; kill -9 0"],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        process_group=0,
    ) as guard:
        yield guard.pid


def _ending(status: int) -> str:
    if status >= 0:
        return f"exited with status {status} before the step was done"
    name = next((known.name for known in signal.Signals if known == -status), f"signal {-status}")
    cause = ", which often means that memory ran out (try --jobs 1)" if name == "SIGKILL" else ""
    return f"was killed by {name}{cause}"
