"""Processes that start before their steps are due, since importing model libraries takes a second."""

from collections.abc import Iterable
from threading import Lock

from engine.cache.session import Cache
from engine.execute.process import Worker, start_worker


class Standby:
    """Holds at most one process for each set of modules."""

    def __init__(self, cache: Cache) -> None:
        self._cache, self._lock = cache, Lock()
        self._waiting: dict[tuple[str, ...], Worker] = {}

    def start(self, preloads: Iterable[tuple[str, ...]]) -> None:
        with self._lock:
            for preload in preloads:
                if preload not in self._waiting:
                    self._waiting[preload] = start_worker(self._cache.temporary(), preload)

    def take(self, preload: tuple[str, ...]) -> Worker | None:
        with self._lock:
            return self._waiting.pop(preload, None)

    def close(self) -> None:
        for worker in self._waiting.values():
            worker.life.close()
