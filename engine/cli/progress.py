"""Shows a run as it goes: live on a terminal, as plain lines elsewhere."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from engine.cli.output import printable, say, warning_line
from engine.errors import UsageError
from engine.report.model import StepReport
from engine.report.sizes import size_text
from engine.run.observer import Observer


@contextmanager
def watch(*, quiet: bool = False, verbose: bool = False) -> Iterator[Observer]:
    if quiet and verbose:
        raise UsageError("--quiet and --verbose contradict each other", hint="Drop one.")
    if quiet:
        yield _Quiet()
    elif verbose or not sys.stderr.isatty():
        yield _Plain(verbose)
    else:
        live = _Live()
        with live.bars:
            yield live


class _Quiet(Observer):
    def warn(self, message: str) -> None:
        say(warning_line(message))


class _Plain(_Quiet):
    def __init__(self, verbose: bool) -> None:
        self._verbose = verbose
        self._said: set[tuple[str, str, str]] = set()

    def started(self, build: str, step: str, reason: str) -> None:
        say(printable(f"{build}: {step}: running ({reason})"))

    def progress(
        self, build: str, step: str, label: str, done: int | None, total: int | None, unit: str
    ) -> None:
        worth_saying = self._verbose or unit == "bytes" or label.startswith("waiting")
        if label and worth_saying and (build, step, label) not in self._said:
            self._said.add((build, step, label))
            size = f" ({size_text(total)})" if total and unit == "bytes" else ""
            say(printable(f"{build}: {step}: {label}{size}"))

    def finished(self, build: str, step: StepReport) -> None:
        if step.status != "cached" or self._verbose:
            took = f" in {step.seconds:.1f} s" if step.status == "built" else ""
            say(printable(f"{build}: {step.id}: {step.status}{took}"))


class _Live(Observer):
    def __init__(self) -> None:
        from rich import progress
        from rich.console import Console

        self.bars = progress.Progress(
            progress.SpinnerColumn("line"),
            progress.TextColumn("{task.description}", style="bold", markup=False),
            progress.TextColumn("{task.fields[label]}", markup=False),
            progress.BarColumn(24),
            progress.TextColumn("{task.fields[amount]}", markup=False),
            progress.TimeElapsedColumn(),
            console=Console(stderr=True),
            transient=True,
            refresh_per_second=5,
        )
        self._rows: dict[tuple[str, str], progress.TaskID] = {}
        self._lock = threading.Lock()

    def started(self, build: str, step: str, reason: str) -> None:
        self.progress(
            build, step, f"({reason})" if len(reason) <= 60 else f"({reason[:57]}...)", None, None, ""
        )

    def progress(
        self, build: str, step: str, label: str, done: int | None, total: int | None, unit: str
    ) -> None:
        count = size_text if unit == "bytes" else str
        amount = "/".join(count(number) for number in (done, total) if number is not None)
        with self._lock:
            if (build, step) not in self._rows:
                self._rows[build, step] = self.bars.add_task(
                    f"{build}: {step}", total=None, label="", amount=""
                )
            row = next(task for task in self.bars.tasks if task.id == self._rows[build, step])
            # Set directly: `update` cannot take a total away, and stops the clock when a bar is full.
            row.total, row.completed = total, done or 0
            row.fields.update(label=printable(label), amount=amount)

    def finished(self, build: str, step: StepReport) -> None:
        with self._lock:
            if (row := self._rows.pop((build, step.id), None)) is not None:
                self.bars.remove_task(row)
        if step.status == "built":
            self.bars.console.out(
                f"{build}: {step.id}: built in {step.seconds:.1f} s", style="dim", highlight=False
            )

    def warn(self, message: str) -> None:
        self.bars.console.out(f"warning: {printable(message)}", style="yellow", highlight=False)
