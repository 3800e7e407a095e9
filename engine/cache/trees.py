"""Moves a step's output folder into the cache, without reading the files that it only passed on."""

import os
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from engine.api.written import Stamp, stamp_of
from engine.cache.result import Blob, Tree
from engine.cache.session import Cache
from engine.digests import digest_file

Inode = tuple[int, int]


@dataclass
class KnownFiles:
    """The files that a step was given. It passes one on by linking it, so its inode tells it."""

    _seen: dict[Inode, tuple[Blob, Path, int]] = field(default_factory=dict)

    def learn(self, tree: Tree, folder: Path) -> None:
        for name, blob in tree.items():
            status = (folder / name).stat()
            self._seen[_inode(status)] = (blob, folder / name, status.st_mtime_ns)

    def blob_of(self, file: Path) -> Blob | None:
        status = file.stat()
        blob, _, modified = self._seen.get(_inode(status), (None, None, None))
        return blob if blob and (status.st_size, status.st_mtime_ns) == (blob.size, modified) else None

    def digest(self, file: Path) -> str:
        blob = self.blob_of(file)
        return blob.sha256 if blob else digest_file(file)

    def changed(self) -> dict[Path, Blob]:
        """Those that were written to, which damaged their blobs."""
        return {
            file: blob
            for inode, (blob, file, _) in self._seen.items()
            if file.exists() and _inode(file.stat()) == inode and self.blob_of(file) is None
        }


def ingest(cache: Cache, folder: Path, known: KnownFiles, written: Mapping[Stamp, str]) -> Tree:
    """`written` has the digests that were taken while writing."""
    files = {path: path.lstat() for path in sorted(_files_below(folder))}
    names_here = Counter(map(_inode, files.values()))
    added: dict[Inode, Blob] = {}
    real = folder.resolve()
    direct = {path for path in files if path.resolve() == real / path.relative_to(folder)}
    # What is reached through a symbolic link is read before any file moves, as it may be one of those.
    for path, status in sorted(files.items(), key=lambda item: item[0] in direct):
        if _inode(status) in added:
            continue
        blob = known.blob_of(path)
        if blob is None or not cache.store.has(blob):
            # A file that is linked from elsewhere may change later, so the cache takes a copy of it.
            ours = path in direct and status.st_nlink == names_here[_inode(status)]
            blob = cache.add(path, move=ours, sha256=written.get(stamp_of(path)))
        added[_inode(status)] = blob
    return {path.relative_to(folder).as_posix(): added[_inode(status)] for path, status in files.items()}


def _files_below(folder: Path) -> list[Path]:
    found = (Path(parent, name) for parent, _, names in os.walk(folder, followlinks=True) for name in names)
    return [path for path in found if path.is_file()]


def _inode(status: os.stat_result) -> Inode:
    return status.st_dev, status.st_ino
