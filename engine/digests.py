"""SHA-256 of files, folders and JSON values."""

import hashlib
import json
from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import BinaryIO


def digest_json(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


def digest_file(path: Path) -> str:
    """The SHA-256 of a file, in hexadecimal."""
    digest = hashlib.sha256()
    with path.open("rb") as file:
        # hashlib.file_digest takes small pieces, and a thread waits for its turn after each.
        while piece := file.read(2**22):
            digest.update(piece)
    return digest.hexdigest()


def write_and_digest(file: BinaryIO, pieces: Iterable[bytes | memoryview]) -> str:
    """Each takes about as long as the other, so another thread hashes."""
    digest = hashlib.sha256()
    with ThreadPoolExecutor(1) as hasher:
        for piece in pieces:
            hashed = hasher.submit(digest.update, piece)
            file.write(piece)
            hashed.result()
    return digest.hexdigest()


def stand_in_for(path: Path, digest: str) -> dict[str, str]:
    """What keys, locks and manifests hold in place of a user's path. A step may read a file by its suffix."""
    return {"content": f"sha256:{digest}", "suffix": "" if path.is_dir() else path.suffix.lower()}


def digest_in(value: object) -> str | None:
    """The digest that `value` holds, if it is what `stand_in_for` made."""
    if isinstance(value, dict) and value.keys() == {"content", "suffix"}:
        return str(value["content"]).removeprefix("sha256:")
    return None


def digest_path(path: Path, of_file: Callable[[Path], str] = digest_file, skip: Collection[Path] = ()) -> str:
    """A file's digest, or that of the names and digests of a folder's `visible_files`."""
    if not path.is_dir():
        return of_file(path)
    return digest_json({name: of_file(file) for name, file in visible_files(path, skip).items()})


def visible_files(folder: Path, skip: Collection[Path] = ()) -> dict[str, Path]:
    """The files below `folder` by relative name, through links, but for hidden ones, locks and `skip`."""

    def walk(here: Path, above: frozenset[Path]) -> Iterator[Path]:
        if (real := here.resolve()) in above or (real in skip and here != folder):
            return
        for path in sorted(here.iterdir()):
            if path.name.startswith(".") or path.name == "__pycache__" or _is_recipes_lock(path):
                continue
            if path.is_dir():
                yield from walk(path, above | {real})
            elif path.is_file():
                yield path

    return {path.relative_to(folder).as_posix(): path for path in walk(folder, frozenset())}


def _is_recipes_lock(path: Path) -> bool:
    """A lock may lie in a folder whose digest it holds."""
    return path.suffix == ".lock" and any(path.with_suffix(suffix).is_file() for suffix in (".yaml", ".yml"))
