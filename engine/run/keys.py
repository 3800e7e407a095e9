"""What a step's cache key is made of: its code, options, pin, tools and inputs. Never ids, paths or times."""

import json
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from engine.api.context import Listener, PinContext
from engine.api.findings import Json
from engine.digests import digest_json, digest_path, stand_in_for
from engine.errors import EngineError, StepError
from engine.execute.job import StepFailedError
from engine.host import PLATFORM, host_id
from engine.problems import shown
from engine.recipe.build import Task
from engine.redact import redact, without_user
from engine.registry.code import code_digest, code_read, forget_files
from engine.registry.installed import tool_versions
from engine.run.meanwhile import Chore, meanwhile


@dataclass(frozen=True)
class Spec:
    """All of a key's material that is known before the step's inputs are."""

    material: Json
    files: Mapping[Path, str]
    """The digests of the user's files and folders that went into it."""
    queries: str | None
    """The digest of the options with the queries of their addresses, if there are any."""

    def with_inputs(self, digests: Mapping[str, str]) -> Json:
        return {**self.material, "inputs": dict(digests)}


class Specs:
    """Reads each file and asks each server once, however many builds name it."""

    def __init__(
        self, downloads: Path, offline: bool, own_folders: Collection[Path], chores: Iterator[Chore]
    ) -> None:
        forget_files()
        self.downloads, self._offline, self._chores = downloads, offline, chores
        self._own_folders = {folder.resolve() for folder in own_folders}
        self._digests: dict[Path, str] = {}
        self._pins: dict[str, Json | StepFailedError | None] = {}

    def of(self, task: Task, listener: Listener, locked_pin: Callable[[Json, Json], Json | None]) -> Spec:
        """`locked_pin` gives the pin that a lock holds for the options, given without and with queries."""
        files: dict[Path, str] = {}

        def stand_in(path: Path) -> Json:
            if path not in self._digests:
                self._digests[path] = self._digest(path)
            files[path] = self._digests[path]
            return stand_in_for(path, files[path])

        values = task.options.model_dump(by_alias=True)
        if others := task.options.other_files():
            values["(other files)"] = dict(sorted(others.items()))
        options, with_queries = _portable(values, stand_in, redact), _portable(values, stand_in, without_user)
        queries = queries_digest(options, with_queries)
        pin = locked_pin(options, with_queries) or self._pin(task, with_queries, listener)
        step = task.step
        material = {
            "uses": step.name,
            "code": code_digest(step),
            "tools": tool_versions(step),
            "platform": PLATFORM,
            "options": options,
            # Keys are hashed in sorted order, but a step sees a mapping as it was written.
            "order": _key_orders(options),
            # Sorted as a lock has it, so that the manifest is the same with and without one.
            "pin": json.loads(json.dumps(pin, sort_keys=True)),
        }
        # A pin says what is behind an address, which a query may be part of, or be just its signature.
        if pin is None and queries:
            material["queries"] = queries
        if step.host_bound and step.host_bound(task.options):
            material["host"] = host_id()
        return Spec(material, files, queries)

    def recheck(self, module: str, files: Mapping[Path, str]) -> None:
        """A step reads its code and the user's files after the key was made, so they must not have moved."""
        for path, digest in {**files, **code_read(module)}.items():
            if self._digest(path) != digest:
                raise StepFailedError(f"{shown(path)} changed while it was being read", hint="Run again.")

    def _digest(self, path: Path) -> str:
        try:
            if not (path.is_dir() or path.is_file()):
                raise StepFailedError(f"{shown(path)} is not a file or a folder", hint="Name a real file.")
            return digest_path(path, skip=self._own_folders)
        except OSError as error:
            message = f"cannot read {error.filename or path}: {error.strerror}"
            raise StepFailedError(message, hint="Check that it exists and that you may read it.") from None

    def _pin(self, task: Task, options: Json, listener: Listener) -> Json | None:
        if task.step.pin is None:
            return None
        # An option that keeps its value out of the key, such as an interpreter's path, may decide the pin.
        question = digest_json([task.step.name, task.step.function.__module__, options, repr(task.options)])
        if question not in self._pins:
            try:
                with meanwhile(self._chores, listener) as starting:
                    context = PinContext(downloads=self.downloads, offline=self._offline, _listener=starting)
                    self._pins[question] = to_jsonable_python(task.step.pin(task.options, context))
            except EngineError as error:
                option = error.option if isinstance(error, StepError) else None
                self._pins[question] = StepFailedError(error.message, hint=error.hint, option=option)
            except Exception as error:
                self._pins[question] = StepFailedError(f"{type(error).__name__}: {error}")
        if isinstance(answer := self._pins[question], StepFailedError):
            raise answer
        return answer


def queries_digest(options: Json, with_queries: Json) -> str | None:
    """Of those of `with_queries` that are among `options`, or None if none of them has a query."""
    whole = {name: with_queries[name] for name in options}
    return digest_json(whole) if whole != options else None


def _portable(value: Any, stand_in: Callable[[Path], Json], clean: Callable[[str], str]) -> Any:
    if isinstance(value, Path):
        return stand_in(value)
    if isinstance(value, dict):
        return {str(key): _portable(item, stand_in, clean) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_portable(item, stand_in, clean) for item in value]
    if isinstance(value, set | frozenset):
        return sorted((_portable(item, stand_in, clean) for item in value), key=digest_json)
    return clean(str(value)) if isinstance(value, str) else to_jsonable_python(value)


def _key_orders(value: Any) -> list[list[str]]:
    """The keys of each mapping among the options."""
    inner = list(value.values()) if isinstance(value, dict) else value if isinstance(value, list) else []
    own = [list(item) for item in inner if isinstance(item, dict)]
    return own + [keys for item in inner for keys in _key_orders(item)]
