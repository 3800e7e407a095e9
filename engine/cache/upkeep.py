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
    blobs = list(_files(store.area("blobs")))
    downloads = list(_files(store.area("downloads")))
    listed = entries(store)
    live = store.live_runs() if store.area("runs").is_dir() else []
    leased = {digest for run in live for digest in _leases(run)}

    kept: dict[str, int] = {}
    size = dropped = freed = 0
    items: list[tuple[float, Entry | Path, dict[str, int]]] = [(e.used, e, e.blobs) for e in listed]
    items += [(used, path, {str(path): length}) for path, used, length in downloads]
    for used, item, parts in sorted(items, key=lambda item: -item[0]):
        added = sum(length for name, length in parts.items() if name not in kept)
        fits = (max_size is None or size + added <= max_size) and (
            max_age is None or started - used <= max_age
        )
        if fits or (parts.keys() <= leased if isinstance(item, Entry) else bool(live)):
            kept |= parts
            size += added
        elif isinstance(item, Entry):
            store.result_path(item.result.key).unlink(missing_ok=True)
            dropped += 1
        else:
            item.unlink(missing_ok=True)
            freed += added
    for path, _, length in blobs:
        if path.name not in kept and path.name not in leased:
            path.unlink(missing_ok=True)
            freed += length
    for path, used, _ in (file for area in ("logs", "history", "locks") for file in _files(store.area(area))):
        if started - used > _NOTES_LAST_SECONDS:
            path.unlink(missing_ok=True)
    return dropped, freed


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
