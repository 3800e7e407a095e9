"""Unpacks tar and zip archives. Only plain files come out, and only below the target folder."""

import lzma
import shutil
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import IO, NamedTuple

from engine import PinContext, StepError

MAX_BYTES = 64 * 2**30
MAX_ENTRIES = 100_000
SUFFIXES = (".tar.gz", ".tgz", ".tar", ".tar.bz2", ".tar.xz", ".zip")
_ZIP = (b"PK\x03\x04", b"PK\x05\x06")
_COMPRESSED = (b"\x1f\x8b", b"BZh", b"\xfd7zXZ")
# zipfile raises RuntimeError for a password, and for a compression method that it lacks.
_DAMAGE = (
    tarfile.TarError,
    zipfile.BadZipFile,
    zlib.error,
    lzma.LZMAError,
    EOFError,
    RuntimeError,
    ValueError,
)


class _Entry(NamedTuple):
    name: str
    is_folder: bool
    open: Callable[[], IO[bytes] | None] | None
    """None for anything but a plain file."""


def is_archive(name: str, head: bytes) -> bool:
    """Links often lack a suffix, so the first bytes count too. But PyTorch's weights are zip files."""
    if name.lower().endswith((".bin", ".pt", ".pth", ".npz")):
        return False
    return name.lower().endswith(SUFFIXES) or head.startswith(_ZIP + _COMPRESSED) or head[257:262] == b"ustar"


def unpack(archive: Path, label: str, head: bytes, target: Path, context: PinContext) -> None:
    target.mkdir(parents=True)
    length = archive.stat().st_size
    try:
        with archive.open("rb") as file:
            entries = _zip_entries(file, label) if head.startswith(_ZIP) else _tar_entries(file, label)
            for entry in entries:
                _write(entry, label, target)
                context.progress("unpacking", file.tell(), length, "bytes")
    except (*_DAMAGE, OSError) as error:
        if isinstance(error, OSError) and error.errno:  # Damaged gzip and bzip2 data has no number.
            raise StepError(f"cannot unpack {label}: {error.strerror}", option="source") from None
        reason = str(error).partition("\n")[0].rstrip(":")
        raise StepError(
            f"{label} is truncated, damaged or not an archive: {reason or 'it ends early'}",
            hint="Download it again.",
            option="source",
        ) from None


def without_wrapper(folder: Path) -> Path:
    """The folder that an archive's model is in, below any that only wrap it."""
    entries = [e for e in folder.iterdir() if not e.name.upper().startswith((".", "README", "LICENSE"))]
    is_wrapped = len(entries) == 1 and entries[0].is_dir() and entries[0].name != "params"
    return without_wrapper(entries[0]) if is_wrapped else folder


def _write(entry: _Entry, label: str, target: Path) -> None:
    parts = PurePosixPath(entry.name.replace("\\", "/")).parts
    if ".." in parts or PureWindowsPath(entry.name).anchor:
        raise StepError(
            f"{label} holds {entry.name!r}, which would be written outside its folder",
            hint="Do not trust this archive.",
            option="source",
        )
    if entry.is_folder or "__MACOSX" in parts:
        return
    content = entry.open() if entry.open else None
    if content is None:
        raise StepError(
            f"{label} holds {entry.name!r}, which is a link or a device, not a file",
            hint="Pack the files themselves, as `tar --dereference --hard-dereference` does.",
            option="source",
        )
    path = target.joinpath(*parts)
    path.parent.mkdir(parents=True, exist_ok=True)
    with content, path.open("wb") as copy:
        shutil.copyfileobj(content, copy, 2**20)


def _check_limits(size: int, count: int, label: str) -> None:
    if size > MAX_BYTES or count > MAX_ENTRIES:
        raise StepError(
            f"{label} unpacks to more than {MAX_BYTES >> 30} GiB or {MAX_ENTRIES:,} files",
            hint="If you trust it, unpack it yourself and name the folder.",
            option="source",
        )


def _zip_entries(file: IO[bytes], label: str) -> Iterator[_Entry]:
    with zipfile.ZipFile(file) as archive:
        _check_limits(sum(member.file_size for member in archive.infolist()), len(archive.infolist()), label)
        for member in archive.infolist():
            opener = None if stat.S_ISLNK(member.external_attr >> 16) else partial(archive.open, member)
            yield _Entry(member.filename, member.filename.endswith(("/", "\\")), opener)


def _tar_entries(file: IO[bytes], label: str) -> Iterator[_Entry]:
    """A tar file has no index, so its sizes are known only one entry ahead."""
    size = 0
    with tarfile.open(fileobj=file) as archive:
        for count, member in enumerate(archive, start=1):
            size += member.size
            _check_limits(size, count, label)
            opener = partial(archive.extractfile, member) if member.isreg() else None
            yield _Entry(member.name, member.isdir(), opener)
        # The checksum is at the end of the compressed stream, and tarfile stops short of it.
        assert archive.fileobj is not None
        archive.fileobj.read(2**24)
