"""Unpacks tar and zip archives. Only plain files come out, and only below the target folder."""

import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from lzma import LZMAError
from pathlib import Path, PurePosixPath, PureWindowsPath
from stat import S_ISLNK
from typing import IO, Self

from engine import PinContext, StepError

MAX_BYTES = 64 * 2**30
MAX_ENTRIES = 100_000
SUFFIXES = (".tar.gz", ".tgz", ".tar", ".tar.bz2", ".tar.xz", ".zip")
_ZIP = (b"PK\x03\x04", b"PK\x05\x06")
_COMPRESSED = (b"\x1f\x8b", b"BZh", b"\xfd7zXZ")
# zipfile raises RuntimeError for a password, and for a compression method that it lacks.
_DAMAGE = (tarfile.TarError, zipfile.BadZipFile, zlib.error, LZMAError, EOFError, RuntimeError, ValueError)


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
            for _ in (_unzip if head.startswith(_ZIP) else _untar)(file, label, target):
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


def _unzip(file: IO[bytes], label: str, target: Path) -> Iterator[str]:
    with zipfile.ZipFile(file) as archive:
        _check_limits(sum(member.file_size for member in archive.filelist), len(archive.filelist), label)
        for member in archive.filelist:
            is_folder = member.filename.endswith(("/", "\\"))
            if name := _place(member.filename, is_folder, not S_ISLNK(member.external_attr >> 16), label):
                member.filename = name
                archive.extract(member, target)
            yield member.filename


class _Header(tarfile.TarInfo):
    """tarfile takes a header that is missing, cut or damaged for the archive's end, which is really zeros."""

    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> Self:
        try:
            return super().fromtarfile(archive)
        except tarfile.HeaderError as error:
            if isinstance(error, tarfile.EOFHeaderError):  # type: ignore[attr-defined]
                raise
            raise tarfile.ReadError(error) from None


def _untar(file: IO[bytes], label: str, target: Path) -> Iterator[str]:
    """A tar file has no index, so its sizes are known only one entry ahead."""
    size = 0
    with tarfile.open(fileobj=file, tarinfo=_Header) as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)  # New in Python 3.11.4.
        for count, member in enumerate(archive, start=1):
            _check_limits(size := size + member.size, count, label)
            if name := _place(member.name, member.isdir(), member.isreg(), label):
                member.name = name
                archive.extract(member, target, set_attrs=False)
            yield member.name
        # The checksum is at the end of the compressed stream, and tarfile stops short of it.
        assert archive.fileobj is not None
        if archive.fileobj.read(2**24)[: tarfile.BLOCKSIZE].strip(b"\0"):
            raise tarfile.ReadError("zeros have replaced a header")


def _place(name: str, is_folder: bool, is_file: bool, label: str) -> str | None:
    """Where an entry goes, if anywhere. The libraries keep links, and silently move an outside path."""
    path = PurePosixPath(name.replace("\\", "/"))
    if ".." in path.parts or PureWindowsPath(name).anchor:
        fault, hint = "would be written outside its folder", "Do not trust this archive."
    elif is_folder or "__MACOSX" in path.parts:
        return None
    elif is_file:
        return str(path)
    else:
        fault = "is a link or a device, not a file"
        hint = "Pack the files themselves, as `tar --dereference --hard-dereference` does."
    raise StepError(f"{label} holds {name!r}, which {fault}", hint=hint, option="source")


def _check_limits(size: int, count: int, label: str) -> None:
    if size > MAX_BYTES or count > MAX_ENTRIES:
        raise StepError(
            f"{label} unpacks to more than {MAX_BYTES >> 30} GiB or {MAX_ENTRIES:,} files",
            hint="If you trust it, unpack it yourself and name the folder.",
            option="source",
        )
