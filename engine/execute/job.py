"""All that a machine needs to run one step."""

import io
import pickle
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from engine.api.findings import Findings, Json
from engine.cache.result import Tree
from engine.digests import digest_json
from engine.errors import EngineError, Exit
from engine.problems import Place


@dataclass(frozen=True)
class Job:
    material: Json
    module: str
    step: str | None
    """None for a job that only asks its one input for its deliverable."""
    arguments: bytes
    """The options and the inputs' kinds: see `pack`."""
    paths: tuple[Path, ...]
    """The user's files and folders that the options name."""
    inputs: Mapping[str, Tree]
    plugins: Mapping[str, Path]
    """Package name to folder."""
    plugin_modules: tuple[str, ...]
    downloads: Path
    offline: bool
    force: bool
    exclusive: bool
    timeout: float | None
    preload: tuple[str, ...]

    @property
    def key(self) -> str:
        return digest_json(self.material)


class StepFailedError(EngineError):
    def __init__(
        self,
        message: str,
        *,
        hint: str | None = None,
        option: str | None = None,
        place: Place | None = None,
        findings: Findings | None = None,
        log: Path | None = None,
    ) -> None:
        super().__init__(message, hint=hint)
        self.option, self.place, self.log = option, place, log
        self.findings, self.seconds = findings or Findings(), 0.0
        self.exit_status = Exit.REFUSED if self.findings.failed_gates else Exit.FAILED

    @property
    def hint_with_log(self) -> str:
        return "\n".join(filter(None, [self.hint, f"Log: {self.log}" if self.log else None]))


def pack(arguments: object) -> tuple[bytes, tuple[Path, ...]]:
    """Pickle, with the paths set apart, so that another machine can put its own copies in their place."""
    paths: list[Path] = []

    class Pickler(pickle.Pickler):
        def persistent_id(self, value: object) -> int | None:
            if not isinstance(value, Path):
                return None
            paths.append(value)
            return len(paths) - 1

    stream = io.BytesIO()
    Pickler(stream).dump(arguments)
    return stream.getvalue(), tuple(paths)


def unpack(job: Job) -> Any:
    class Unpickler(pickle.Unpickler):
        def persistent_load(self, index: int) -> Path:
            return job.paths[index]

    return Unpickler(io.BytesIO(job.arguments)).load()
