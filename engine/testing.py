"""Run one step in this process, for its tests."""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from engine.api.artifact import Artifact
from engine.api.context import Context, PinContext
from engine.api.findings import Findings, Json
from engine.api.step import Step
from engine.digests import digest_json, digest_path


@dataclass
class Outcome:
    artifact: Any
    findings: Findings
    warnings: list[str]


@dataclass
class _Surroundings:
    memos: Path
    warnings: list[str] = field(default_factory=list)

    def progress(self, label: str, done: int | None, total: int | None, unit: str) -> None:
        """Nobody is watching."""

    def warn(self, message: str) -> None:
        self.warnings.append(message)

    def digest(self, path: Path) -> str:
        return digest_path(path)

    def memo(self, name: str, material: Json, build: Callable[[Path], None]) -> Path:
        folder = self.memos / digest_json([name, material])
        if not folder.exists():
            self.memos.mkdir(exist_ok=True)
            unfinished = Path(tempfile.mkdtemp(dir=self.memos))
            build(unfinished)
            unfinished.rename(folder)
        return folder


def run_step(
    step: Step, folder: Path, /, *inputs: Artifact, offline: bool = False, **options: Any
) -> Outcome:
    """Run `step` below `folder`. Calls with one folder share downloads and memos.

    A failed gate raises nothing: it is in `findings.failed_gates`.
    """
    parsed = step.options.model_validate(options)
    downloads = folder / "downloads"
    downloads.mkdir(parents=True, exist_ok=True)
    surroundings = _Surroundings(folder / "memos")
    pin_context = PinContext(downloads=downloads, offline=offline, _listener=surroundings)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        context = Context(
            downloads=downloads,
            offline=offline,
            out=Path(tempfile.mkdtemp(prefix=f"{step.name}-", dir=folder)),
            scratch=Path(scratch),
            pin=step.pin(parsed, pin_context) if step.pin else None,
            _listener=surroundings,
            _memory=surroundings,
        )
        artifact = step(dict(zip(step.inputs, inputs, strict=True)), parsed, context)
    return Outcome(artifact, context.findings, surroundings.warnings)
