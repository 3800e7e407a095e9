"""A running step's view of the engine."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from engine.api.findings import Findings, Json


class Listener(Protocol):
    def progress(self, label: str, done: int | None, total: int | None, unit: str) -> None: ...

    def warn(self, message: str) -> None: ...


class Memory(Protocol):
    def digest(self, path: Path) -> str: ...

    def memo(self, name: str, material: Json, build: Callable[[Path], None]) -> Path: ...


@dataclass(kw_only=True)
class PinContext:
    downloads: Path
    """Lasts between runs and is shared by concurrent ones. Check a file before use, and touch it then:
    `engine cache gc` takes its modification time for its last use."""
    offline: bool
    _listener: Listener

    def progress(self, label: str, done: int | None = None, total: int | None = None, unit: str = "") -> None:
        """Say what is going on. With `total` it shows as a bar; `unit="bytes"` makes it a download bar."""
        self._listener.progress(label, done, total, unit)

    def warn(self, message: str) -> None:
        """Tell the user something about this run alone, such as a server that did not answer."""
        self._listener.warn(message)


@dataclass(kw_only=True)
class Context(PinContext):
    out: Path
    """The empty folder that becomes the step's artifact."""
    scratch: Path
    """Removed when the step ends."""
    pin: Json | None
    """What the step's `pin` function returned."""
    findings: Findings = field(default_factory=Findings)
    """`summary` (a few words), `details` (JSON), `gates`, `tables` and `charts`, for the step to fill."""
    reusable: bool = True
    """Clear it if the artifact rests on something that the key does not cover. Each run then makes it."""
    _memory: Memory

    def note(self, message: str) -> None:
        """Tell the user of a decision. It is shown on every run, cached ones too."""
        if message not in self.findings.notes:
            self.findings.notes.append(message)

    def digest(self, path: Path) -> str:
        """The SHA-256 of a file's or folder's content. Free for the step's inputs."""
        return self._memory.digest(path)

    def memo(self, name: str, material: Json, build: Callable[[Path], None]) -> Path:
        """A read-only folder that `build` filled, now or on an earlier run with the same `material`.

        The step's code and tools are part of the key already. `material` must hold all else that matters.
        """
        return self._memory.memo(name, material, build)
