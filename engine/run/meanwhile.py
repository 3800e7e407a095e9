"""Uses the time in which a pin waits for its server. That wait is a fifth of a cached run."""

from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass

from engine.api.context import Listener

Chore = Callable[[], object]
"""Fills a memory that the run asks later. So none has to be done, and a failure shows only then."""


@contextmanager
def meanwhile(chores: Iterator[Chore], listener: Listener) -> Iterator[Listener]:
    """The chores start when the pin says what it is doing, as before that they would only slow it.

    They are over when the block is, since two threads could each read another version of a file.
    """
    with ThreadPoolExecutor(1) as other_thread:
        yield _Starting(listener, chores, other_thread)


@dataclass
class _Starting:
    listener: Listener
    chores: Iterator[Chore]
    executor: Executor

    def progress(self, label: str, done: int | None, total: int | None, unit: str) -> None:
        self.listener.progress(label, done, total, unit)
        for chore in self.chores:
            self.executor.submit(chore)

    def warn(self, message: str) -> None:
        self.listener.warn(message)
