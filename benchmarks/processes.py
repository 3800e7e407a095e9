"""Runs the tools that are measured, each in a process of its own."""

import contextlib
import json
import os
import pickle
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import psutil

from steps.targets import library_name, this_machine

STANDALONE = Path(__file__).with_name("standalone")
Command = Sequence[str | Path]

_NO_TELEMETRY = ("OLIVE_DISABLE_TELEMETRY", "ORT_DISABLE_TELEMETRY", "HF_HUB_DISABLE_TELEMETRY", "NNCF_CI")
_POLL_SECONDS = 0.05


def environment() -> dict[str, str]:
    variables = os.environ | dict.fromkeys(_NO_TELEMETRY, "1") | {"CI": "true"}
    variables.pop("PYTHONDONTWRITEBYTECODE", None)  # Or every import would be timed with its compilation.
    return variables


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_bytes: int
    """Resident memory, summed over the process and its children."""


def execute(command: Command, cwd: Path | None = None) -> Cost:
    with tempfile.TemporaryFile("w+") as log, ThreadPoolExecutor(1) as watcher:
        start = time.perf_counter()
        process = subprocess.Popen(command, cwd=cwd, env=environment(), stdout=log, stderr=log)
        peak = watcher.submit(_peak_bytes, psutil.Process(process.pid))
        status, seconds = process.wait(), time.perf_counter() - start
        if status:
            log.seek(0)
            sys.exit(f"{log.read()[-3000:]}\nfailed with status {status}: {' '.join(map(str, command))}")
        return Cost(seconds, peak.result())


def _peak_bytes(process: psutil.Process) -> int:
    peak = 0
    while process.is_running():
        with contextlib.suppress(psutil.Error):
            peak = max(peak, sum(p.memory_info().rss for p in (process, *process.children(recursive=True))))
        time.sleep(_POLL_SECONDS)
    return peak


@dataclass(frozen=True)
class Model:
    path: Path
    runtime: str = "onnxruntime"
    python: Path = Path(sys.executable)
    variables: dict[str, str] = field(default_factory=dict)

    @property
    def library(self) -> Path:
        """Only a compiled model has it."""
        return self.path.parent / library_name(this_machine())

    @property
    def megabytes(self) -> float:
        files = (self.path, self.path.with_suffix(".bin"), self.path.with_suffix(".onnx.data"))
        return sum(file.stat().st_size for file in files if file.exists()) / 1e6


class Runner:
    """A loaded model. Batches are passed as files, written by `workloads.save`."""

    def __init__(self, process: "subprocess.Popen[str]") -> None:
        self._process = process
        self.loading_seconds = self._answer()

    @property
    def peak_bytes(self) -> int:
        status = Path(f"/proc/{self._process.pid}/status").read_text()
        return 1024 * int(status.partition("VmHWM:")[2].split()[0])

    def seconds(self, feeds: Path, save: Path | None = None) -> float:
        assert self._process.stdin
        print(
            json.dumps({"feeds": str(feeds), "save": save and str(save)}),
            file=self._process.stdin,
            flush=True,
        )
        return self._answer()

    def _answer(self) -> float:
        assert self._process.stdout
        return float(self._process.stdout.readline() or sys.exit(f"{self._process.args!r} stopped"))

    def outputs(self, feeds: Path) -> list[Any]:
        with tempfile.TemporaryDirectory() as folder:
            self.seconds(feeds, Path(folder, "outputs"))
            return list(pickle.loads(Path(folder, "outputs").read_bytes()))


@contextlib.contextmanager
def running(model: Model, threads: int) -> Iterator[Runner]:
    command: list[str | Path] = [
        model.python,
        STANDALONE / "runner.py",
        model.runtime,
        model.path,
        str(threads),
    ]
    command += [model.library] if model.library.exists() else []
    pipe, variables = subprocess.PIPE, environment() | model.variables
    with subprocess.Popen(command, env=variables, stdin=pipe, stdout=pipe, text=True) as process:
        yield Runner(process)
