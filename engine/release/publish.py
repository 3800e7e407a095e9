"""Replaces a release folder whole or not at all."""

import os
import shutil
from collections.abc import Callable, Iterable
from pathlib import Path

from engine.cache.result import Blob
from engine.cache.session import Cache, LostBlobsError
from engine.digests import write_and_digest
from engine.errors import UsageError
from engine.files import locked
from engine.problems import shown
from engine.release.check import differences, files_of, listed_digests
from engine.release.contents import SIGNATURE, SUMS, Contents
from engine.release.manifest import has_manifest, refuse_newer_release

_AT_FDCWD, _RENAME_EXCHANGE = -100, 2


def refuse_foreign_folder(release: Path) -> None:
    """Only an earlier release may be replaced, and only if that loses no file of the user's."""
    if release.parent.is_dir():
        with locked(release.parent):
            _refuse_foreign_folder(release)


def refuse_unusable_folder(out: Path) -> None:
    """Found after the build, this would cost the user its whole time."""
    nearest = next(folder for folder in (out, *out.parents) if os.path.lexists(folder))
    if not nearest.is_dir():
        raise UsageError(f"{shown(nearest)} is not a folder", hint="Choose another --out.")
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise UsageError(f"you may not write to {shown(nearest)}", hint="Choose another --out.")


def publish(
    contents: Contents,
    release: Path,
    cache: Cache,
    digest_of: Callable[[Path], str],
    warn: Callable[[str], None],
) -> None:
    release.parent.mkdir(parents=True, exist_ok=True)
    staged, retired = (release.with_name(f".{release.name}.{state}") for state in ("new", "old"))
    with locked(release.parent):
        if retired.exists() and not release.exists():
            retired.rename(release)
        _remove(staged, retired)
        _refuse_foreign_folder(release)
        if listed_digests(release).items() <= contents.digests.items() and not differences(
            release, contents.digests, digest_of
        ):
            return
        try:
            cache.obtain(contents.blobs.values())
            for name, blob in contents.blobs.items():
                _copy(blob, staged / name, cache)
            for name, content in contents.documents.items():
                _write(staged / name, [content])
            if (release / SIGNATURE).is_file():
                _pass_on_signature(release, staged, warn)
            if not (release.exists() and _exchange(staged, release)):
                if release.exists():
                    release.rename(retired)
                staged.rename(release)
            _remove(retired)
        finally:
            _remove(staged)


def _pass_on_signature(release: Path, staged: Path, warn: Callable[[str], None]) -> None:
    """A release that is only being mended is still the one that was signed."""
    if listed_digests(release) == listed_digests(staged):
        shutil.copyfile(release / SIGNATURE, staged / SIGNATURE)
    else:
        warn(f"{shown(release)} has changed, so its {SIGNATURE} is removed. Sign it again.")


def _refuse_foreign_folder(release: Path) -> None:
    is_plain_folder = release.is_dir() and not release.is_symlink()
    if not os.path.lexists(release) or (
        is_plain_folder and not files_of(release) and not os.path.lexists(release / SIGNATURE)
    ):
        return
    if release.is_symlink() or not has_manifest(release):
        hint = "Move it away, or choose another --out or `name`."
        raise UsageError(f"{shown(release)} exists and is not a release, so it is not replaced", hint=hint)
    refuse_newer_release(release)
    if added := sorted(files_of(release) - listed_digests(release).keys() - {SUMS}):
        message = f"replacing {shown(release)} would lose {', '.join(added[:5])}, which it did not come with"
        raise UsageError(message, hint="Move them out of it, or remove the folder.")


def _copy(blob: Blob, target: Path, cache: Cache) -> None:
    """Hashed again on the way, as these are the bytes that the user gets."""
    try:
        with cache.store.blob_path(blob.sha256).open("rb") as source:
            intact = _write(target, iter(lambda: source.read(2**20), b"")) == blob.sha256
    except FileNotFoundError:
        intact = False
    if not intact:
        cache.discard(blob)
        raise LostBlobsError


def _write(target: Path, chunks: Iterable[bytes]) -> str:
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        with target.open("wb") as file:
            digest = write_and_digest(file, chunks)
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        error.filename = error.filename or str(target)
        raise
    return digest


def _exchange(first: Path, second: Path) -> bool:
    """Swap two folders in one step, where the system can. Else the release is absent between two renames."""
    import ctypes

    renameat2 = getattr(ctypes.CDLL(None), "renameat2", None)
    return bool(
        renameat2 and renameat2(_AT_FDCWD, bytes(first), _AT_FDCWD, bytes(second), _RENAME_EXCHANGE) == 0
    )


def _remove(*folders: Path) -> None:
    for folder in folders:
        shutil.rmtree(folder, ignore_errors=True)
