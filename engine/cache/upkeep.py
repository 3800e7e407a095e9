"""Listing, checking and trimming the local cache. All of it is safe while builds run."""

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from engine.cache.result import Result
from engine.cache.session import LEASES
from engine.cache.store import Store
from engine.digests import digest_file

# Logs, explanations and lock files are small, and of no use once they are this old.
_NOTES_LAST_SECONDS = 90 * 24 * 3600


@dataclass(frozen=True)
class Entry:
    result: Result
    used: float

    @property
    def blobs(self) -> dict[str, int]:
        return {blob.sha256: blob.size for blob in self.result.files.values()}


def entries(store: Store) -> list[Entry]:
    """The most recently used first."""
    found = []
    for path, used, _ in _files(store.area("results")):
        if result := store.read_result(path.name):
            found.append(Entry(result, used))
    return sorted(found, key=lambda entry: -entry.used)


def size_of(store: Store, area: str) -> int:
    return sum(size for _, _, size in _files(store.area(area)))


def remove_damaged(store: Store) -> tuple[int, list[str]]:
    """Check every file against its digest. Returns how many were checked, and those that were removed."""
    checked, damaged = 0, []
    for area in ("blobs", "results"):
        for path, _, _ in _files(store.area(area)):
            with suppress(FileNotFoundError):
                intact = digest_file(path) == path.name if area == "blobs" else store.read_result(path.name)
                checked += 1
                if not intact:
                    path.unlink()
                    damaged.append(f"{area}/{path.name}")
    return checked, damaged


def collect_garbage(store: Store, max_size: int | None, max_age: float | None) -> tuple[int, int]:
    """Drop what was used least recently until the limits hold. Returns the entries and bytes removed.

    What running builds have leased stays. A build that loses a file in a race with this rebuilds it.
    """
    started = time.time()
    # Listed first: a blob that arrives later is not known to be unused.
    blobs, downloads = list(_files(store.area("blobs"))), list(_files(store.area("downloads")))
    listed = entries(store)
    live = store.live_runs() if store.area("runs").is_dir() else []
    leased = {digest for run in live for digest in _leases(run)}

    results = [
        _Item(store.result_path(e.result.key), e.used, e.blobs, e.blobs.keys() <= leased) for e in listed
    ]
    others = [_Item(path, used, {str(path): size}, bool(live)) for path, used, size in downloads]
    kept = _worth_keeping([*results, *others], max_size, None if max_age is None else started - max_age)
    needed = leased.union(*(item.parts for item in kept.values()))

    dropped = [item.path for item in results if item.path not in kept]
    unused = {path: size for path, _, size in downloads if path not in kept}
    unused |= {path: size for path, _, size in blobs if path.name not in needed}
    # Holding a lock does not change its file's time.
    areas = ("logs", "history") if live else ("logs", "history", "locks")
    notes = (file for area in areas for file in _files(store.area(area)))
    for path in (
        *dropped,
        *unused,
        *(path for path, used, _ in notes if started - used > _NOTES_LAST_SECONDS),
    ):
        path.unlink(missing_ok=True)
    return len(dropped), sum(unused.values())


@dataclass(frozen=True)
class _Item:
    """A result or a download."""

    path: Path
    used: float
    parts: dict[str, int]
    """The sizes of the files that it keeps alive, which it may share with others."""
    in_use: bool


def _worth_keeping(items: list[_Item], max_size: int | None, used_since: float | None) -> dict[Path, _Item]:
    kept: dict[Path, _Item] = {}
    counted: set[str] = set()
    size = 0
    for item in sorted(items, key=lambda item: -item.used):
        added = sum(length for name, length in item.parts.items() if name not in counted)
        fits = max_size is None or size + added <= max_size
        if item.in_use or (fits and (used_since is None or item.used >= used_since)):
            kept[item.path] = item
            counted.update(item.parts)
            size += added
    return kept


def _leases(run: Path) -> list[str]:
    try:
        return (run / LEASES).read_text(encoding="ascii").split()
    except FileNotFoundError:
        return []


def _files(folder: Path) -> Iterator[tuple[Path, float, int]]:
    """Each file with its time and size, passing over those that another process removes meanwhile."""
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(FileNotFoundError):
                status = Path(parent, name).stat()
                yield Path(parent, name), status.st_mtime, status.st_size
