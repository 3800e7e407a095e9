"""A step's process: `python -P -m engine.execute.worker FOLDER EVENTS_DESCRIPTOR [MODULE ...]`."""

import gc
import json
import os
import pickle
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import TextIO

from engine.api.artifact import Artifact, Deliverable
from engine.api.context import Context
from engine.api.findings import Findings, Json
from engine.api.written import DIGESTS, Stamp
from engine.cache.result import Result
from engine.cache.session import Cache, LostBlobsError
from engine.cache.store import Store
from engine.cache.trees import KnownFiles, ingest
from engine.digests import digest_json, digest_path
from engine.errors import EngineError, StepError, from_os_error
from engine.execute.job import Job, StepFailedError, unpack
from engine.files import write_atomically
from engine.registry.code import deliverable_code
from engine.registry.installed import steps_in
from engine.registry.plugins import mount, place_in

Success = tuple[str, Deliverable, str, Findings, bool, dict[Stamp, str]]


class _Parent:
    def __init__(self, events: TextIO) -> None:
        self._events, self._lock = events, threading.Lock()

    def progress(self, label: str, done: int | None, total: int | None, unit: str) -> None:
        self._send("progress", label, done and int(done), total and int(total), unit)

    def warn(self, message: str) -> None:
        self._send("warn", message)

    def _send(self, *event: object) -> None:
        with self._lock:
            print(json.dumps(event), file=self._events, flush=True)


class _Memory:
    def __init__(self, job: Job, cache: Cache, folder: Path) -> None:
        self._job, self._cache, self._known = job, cache, KnownFiles()
        self._made = folder / "memos"
        self._folders: dict[str, Path] = {}
        for name, tree in job.inputs.items():
            self._known.learn(tree, folder / "inputs" / name)

    def digest(self, path: Path) -> str:
        return digest_path(path, self._known.digest)

    def memo(self, name: str, material: Json, build: Callable[[Path], None]) -> Path:
        maker = {part: self._job.material[part] for part in ("uses", "code", "tools", "platform")}
        material = {**maker, "memo": name, "material": json.loads(json.dumps(material))}
        key = digest_json(material)
        if key not in self._folders:
            self._folders[key] = self._recall(key) or self._remember(material, build)
        return self._folders[key]

    def _recall(self, key: str) -> Path | None:
        if not self._job.force and (result := self._cache.look_up(key)):
            with suppress(LostBlobsError):
                return self._open(result)
        return None

    def _remember(self, material: Json, build: Callable[[Path], None]) -> Path:
        unfinished = self._cache.temporary()
        unfinished.mkdir()
        build(unfinished)
        files = ingest(self._cache, unfinished, self._known, {})
        result = Result(material=material, kind="memo", files=files)
        # Only the parent can tell whether the code is still that of the key, so it does the saving.
        write_atomically(self._made / result.key, result.encode())
        return self._open(result)

    def _open(self, result: Result) -> Path:
        folder = self._cache.temporary()
        self._cache.materialise(result.files, folder)
        self._known.learn(result.files, folder)
        return folder


def _run(job: Job, context: Context, folder: Path) -> Success:
    for package, plugins in job.plugins.items():
        mount(package, plugins)
    if job.step is None:
        return _success(unpack(job)(folder / "inputs" / "artifact"), Findings(), True, {})
    step = next(step for step in steps_in(import_module(job.module)) if step.name == job.step)
    options, kinds = unpack(job)
    artifact = step({name: kind(folder / "inputs" / name) for name, kind in kinds.items()}, options, context)

    findings = Findings.model_validate_json(context.findings.model_dump_json())
    if gates := findings.failed_gates:
        lines = [f"{gate.name}: {gate.measured} (limit: {gate.limit})" for gate in gates]
        hints = dict.fromkeys(gate.hint for gate in gates if gate.hint)
        raise StepFailedError(
            "\n".join(lines), hint="\n".join(hints) or None, option=gates[0].option, findings=findings
        )
    if (
        not isinstance(artifact, Artifact)
        or type(artifact) not in step.output
        or artifact.folder != context.out
    ):
        wanted = " or ".join(f"{kind.__name__}(context.out)" for kind in step.output)
        raise StepError(f"the step returned {artifact!r}", hint=f"It must return {wanted}.")
    if not any(path.is_file() and path.stat().st_size for path in context.out.rglob("*")):
        raise StepError("the step produced nothing", hint="It must write its artifact into context.out.")
    return _success(artifact, findings, context.reusable, DIGESTS if step.writes_once else {})


def _success(artifact: Artifact, findings: Findings, reusable: bool, written: dict[Stamp, str]) -> Success:
    code, deliverable = deliverable_code(type(artifact)), artifact.deliverable()
    if absent := [name for name in deliverable.files.values() if not (artifact.folder / name).is_file()]:
        raise StepError(f"the step did not write {', '.join(absent)}", hint="Its artifact must be complete.")
    return type(artifact).__qualname__, deliverable, code, findings, reusable, written


def _failure(error: BaseException, job: Job, findings: Findings) -> StepFailedError:
    if isinstance(error, StepFailedError):
        return error
    traceback.print_exception(error)
    if isinstance(error, OSError) and (explained := from_os_error(error)).hint:
        error = explained
    kept = Findings(notes=findings.notes)
    with suppress(ValueError):
        kept = Findings.model_validate_json(findings.model_dump_json(exclude={"gates"}))
    if isinstance(error, EngineError):
        option = error.option if isinstance(error, StepError) else None
        return StepFailedError(error.message, hint=error.hint, option=option, findings=kept)
    place = next(filter(None, (place_in(folder, error) for folder in job.plugins.values())), None)
    message = f"{type(error).__name__}: {str(error)[:2000]}"
    return StepFailedError(
        message, hint="The step did not expect this; its log says more.", place=place, findings=kept
    )


def _preload(modules: list[str]) -> None:
    gc.disable()  # Importing makes many objects and no garbage.
    for module in modules:
        with suppress(Exception):  # The step meets the same error, and reports it.
            import_module(module)
    gc.freeze()
    gc.enable()


def main(folder: Path, events: int, preload: list[str]) -> None:
    os.set_inheritable(events, False)
    _preload(preload)
    if not sys.stdin.read():
        return
    parent = _Parent(os.fdopen(events, "w", encoding="ascii"))
    job, cache_folder, run_folder = pickle.loads((folder / "job").read_bytes())
    context = Context(
        downloads=job.downloads,
        offline=job.offline,
        out=folder / "out",
        scratch=folder / "scratch",
        pin=job.material["pin"],
        _listener=parent,
        _memory=_Memory(job, Cache(Store(cache_folder), run_folder, parent.warn), folder),
    )
    outcome: Success | StepFailedError
    try:
        outcome = _run(job, context, folder)
    except Exception as error:
        outcome = _failure(error, job, context.findings)
    (folder / "outcome.unfinished").write_bytes(pickle.dumps(outcome))
    (folder / "outcome.unfinished").rename(folder / "outcome")
    # Tearing down a gigabyte of tensors takes time, and native libraries have crashed at exit.
    sys.stdout.flush()
    os._exit(0)


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]), sys.argv[3:])
