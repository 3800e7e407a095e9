"""Starts a step's process, relays its events, and sees that it never outlives the run."""

import json
import os
import select
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Event

from engine.api.context import Listener
from engine.redact import redact

POLL_SECONDS = 0.05


def run_worker(folder: Path, log: Path, listener: Listener, stop: Event, timeout: float | None) -> str | None:
    """Run the job in `folder`. Returns how the process ended if it left no outcome."""
    environment = os.environ | {
        "PYTHONHASHSEED": "0",
        "PYTHONIOENCODING": "utf-8:backslashreplace",
        "PYTHONUNBUFFERED": "1",
        "TMPDIR": str(folder / "scratch"),
    }
    deadline = time.monotonic() + (timeout or float("inf"))
    reader, writer = os.pipe()
    with os.fdopen(reader, "rb", buffering=0) as events, _guarded_group() as group:
        with os.fdopen(writer, "wb"), log.open("wb") as output:
            worker = subprocess.Popen(
                [sys.executable, "-P", "-m", "engine.execute.worker", str(folder), str(writer)],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                pass_fds=[writer],
                env=environment,
                process_group=group,
            )
        try:
            unread, more = b"", b"."
            while more or worker.poll() is None:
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
                        worker.wait(POLL_SECONDS)
        finally:
            worker.kill()
            worker.wait()
            _redact_log(log)
    return None if (folder / "outcome").exists() else _ending(worker.returncode)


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
