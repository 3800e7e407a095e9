"""What a run tells whoever is watching."""

from dataclasses import dataclass

from engine.redact import redact
from engine.report.model import StepReport


class Observer:
    """Ignores everything. Override what matters to you; `progress` and `warn` come from any thread."""

    def started(self, build: str, step: str, reason: str) -> None:
        """A step is handed to a process."""

    def progress(
        self, build: str, step: str, label: str, done: int | None, total: int | None, unit: str
    ) -> None:
        """A step says what it is doing."""

    def finished(self, build: str, step: StepReport) -> None:
        """A step was built, was found in the cache, or failed."""

    def warn(self, message: str) -> None:
        """Something went wrong that the run can do without."""


class WarningOnce(Observer):
    """Passes events on, and keeps the warnings, which many builds may raise alike."""

    def __init__(self, observer: Observer) -> None:
        self._observer = observer
        self.warnings: list[str] = []

    def started(self, build: str, step: str, reason: str) -> None:
        self._observer.started(build, step, reason)

    def progress(
        self, build: str, step: str, label: str, done: int | None, total: int | None, unit: str
    ) -> None:
        self._observer.progress(build, step, redact(label), done, total, unit)

    def finished(self, build: str, step: StepReport) -> None:
        self._observer.finished(build, step)

    def warn(self, message: str) -> None:
        if (message := redact(message)) not in self.warnings:
            self.warnings.append(message)
            self._observer.warn(message)


@dataclass(frozen=True)
class StepListener:
    """An observer as one step sees it."""

    observer: Observer
    build: str
    step: str

    def progress(self, label: str, done: int | None, total: int | None, unit: str) -> None:
        self.observer.progress(self.build, self.step, label, done, total, unit)

    def warn(self, message: str) -> None:
        self.observer.warn(message)
