"""Large files that are hashed while they are written, so that the cache need not read them again."""

import os
import time
from collections.abc import Iterable
from pathlib import Path

from engine.digests import write_and_digest

Stamp = tuple[int, int, int, int]

# More than the tick of any file system's clock.
_BACKDATED_NS = 10 * 10**9

DIGESTS: dict[Stamp, str] = {}
"""Of what this process wrote."""


def write_pieces(path: Path, pieces: Iterable[bytes | memoryview]) -> str:
    """Write a large file, and return its SHA-256, which the cache then takes without reading the file."""
    with path.open("wb") as file:
        digest = write_and_digest(file, pieces)
    # Any later write then changes the file's stamp, however soon it comes.
    earlier = time.time_ns() - _BACKDATED_NS
    try:
        os.utime(path, ns=(earlier, earlier))
    except OSError:  # Some mounts do not allow it. The cache reads the file then.
        return digest
    DIGESTS[stamp_of(path)] = digest
    return digest


def stamp_of(path: Path) -> Stamp:
    """Stays when the file is linked or renamed."""
    status = path.stat()
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns
