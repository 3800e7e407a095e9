"""Large files that are hashed while they are written, so that the cache need not read them again."""

from collections.abc import Iterable
from pathlib import Path

from engine.digests import write_and_digest

Stamp = tuple[int, int, int, int]

DIGESTS: dict[Stamp, str] = {}
"""Of what this process wrote. A change through a memory map may leave the stamp as it is, so these count
only for a step that says it makes none."""


def write_pieces(path: Path, pieces: Iterable[bytes | memoryview]) -> str:
    """Write a large file, and return its SHA-256. See `writes_once` of `step`."""
    with path.open("wb") as file:
        digest = write_and_digest(file, pieces)
    DIGESTS[stamp_of(path)] = digest
    return digest


def stamp_of(path: Path) -> Stamp:
    """Stays when the file is linked or renamed."""
    status = path.stat()
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns
