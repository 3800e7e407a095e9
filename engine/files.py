"""File operations that stay safe when runs overlap or are killed."""

import fcntl
import os
import sys
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator

from engine.errors import closest


def _inside(name: str) -> str:
    if "\0" in name or any(part in ("", ".", "..") for part in name.split("/")):
        raise ValueError(f"{name!r} is not a path inside its folder")
    return name


InnerPath = Annotated[str, AfterValidator(_inside)]
"""A relative path that cannot lead out of its folder."""


def user_path(typed: str | Path) -> Path:
    """With ~ expanded. `Path.expanduser` would raise for a name such as ~backup.yaml."""
    return Path(os.path.expanduser(typed))  # noqa: PTH111


def path_meant(typed: str, base: Path = Path()) -> str | None:
    """For a path that does not exist, a hint that names a neighbour with nearly its name."""
    path = base / user_path(typed)
    names = (each.name for each in path.parent.glob("[!.]*") if each.name != path.name)
    close = closest(path.name, names)
    return close and f'Did you mean "{Path(typed).parent / close}"?'


def require_spelling(name: str) -> None:
    """Raises ValueError if the locale keeps Python from naming such a file."""
    try:
        os.fsencode(name)
    except UnicodeEncodeError:
        encoding = sys.getfilesystemencoding()
        raise ValueError(f'this locale ({encoding}) cannot spell "{name}". Set LANG=C.UTF-8') from None


def write_atomically(path: Path, content: str | bytes, staging: Path | None = None) -> None:
    """Write in `staging`, or else beside `path`, and then rename."""
    path.parent.mkdir(parents=True, exist_ok=True)
    unfinished = (staging or path.parent) / f".{uuid.uuid4().hex}.unfinished"
    try:
        unfinished.write_bytes(content.encode() if isinstance(content, str) else content)
        unfinished.replace(path)
    except OSError as error:
        error.filename = str(path)
        raise
    finally:
        unfinished.unlink(missing_ok=True)


@contextmanager
def locked(path: Path, *, wait: bool = True, shared: bool = False) -> Iterator[bool]:
    """Lock a folder or a .lock file, and yield whether that worked. A dead process holds no lock.

    Lock libraries cannot lock a folder, and would leave a file in the user's --out.
    """
    flags = os.O_RDWR | os.O_CREAT if path.suffix == ".lock" else os.O_RDONLY
    descriptor = os.open(path, flags, 0o666)
    try:
        try:
            fcntl.flock(
                descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | (0 if wait else fcntl.LOCK_NB)
            )
            held = True
        except BlockingIOError:
            held = False
        yield held
    finally:
        os.close(descriptor)
