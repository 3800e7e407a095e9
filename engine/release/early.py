"""Hashes the earlier releases in another thread, while the run waits for its sources' servers."""

import time
from concurrent.futures import Executor, Future
from contextlib import suppress
from pathlib import Path

from engine.api.written import stamp_of
from engine.digests import digest_file
from engine.release.check import files_of

# A file system's clock may tick this slowly, and a second write within one tick would not show.
_TICK_NS = 2 * 10**9

_Stamp = tuple[int, ...]


class EarlyDigests:
    def __init__(self, executor: Executor) -> None:
        self._executor = executor
        self._started: dict[Path, Future[tuple[_Stamp, str] | None]] = {}

    def start(self, release: Path) -> None:
        with suppress(OSError):  # Another run may be replacing it.
            for name in files_of(release):
                self._started[release / name] = self._executor.submit(_stamped_digest, release / name)

    def digest(self, file: Path) -> str:
        """A file that was touched since is read again."""
        future = self._started.pop(file, None)
        early = future.result() if future and not future.cancel() and not future.exception() else None
        return early[1] if early and early[0] == _stamp(file) else digest_file(file)


def _stamped_digest(file: Path) -> tuple[_Stamp, str] | None:
    stamp = _stamp(file)
    settled = file.is_file() and time.time_ns() - stamp[-1] > _TICK_NS
    return (stamp, digest_file(file)) if settled else None


def _stamp(file: Path) -> _Stamp:
    """Unlike the modification time, the change time cannot be set back."""
    return *stamp_of(file), file.stat().st_ctime_ns
