"""SHA-256 of files, folders and JSON values."""

import hashlib
import json
from collections.abc import Callable, Mapping
from pathlib import Path


def canonical_json(value: object) -> bytes:
    return json.dumps(value, sort_keys=True, separators=(",", ":")).encode()


def digest_json(value: object) -> str:
    return hashlib.sha256(canonical_json(value)).hexdigest()


def digest_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def digest_path(path: Path, of_file: Callable[[Path], str] = digest_file) -> str:
    """A file's digest, or that of a folder's file names and their digests."""
    if not path.is_dir():
        return of_file(path)
    return digest_json({name: of_file(file) for name, file in files_in(path).items()})


def files_in(folder: Path) -> Mapping[str, Path]:
    """Every file below `folder` by its relative name, in sorted order."""
    found = {path.relative_to(folder).as_posix(): path for path in folder.rglob("*") if path.is_file()}
    return dict(sorted(found.items()))
