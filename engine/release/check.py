"""Checks a release folder against its SHA256SUMS."""

import re
from collections.abc import Callable
from pathlib import Path

from engine.api.findings import Json
from engine.digests import digest_file
from engine.errors import RefusedError
from engine.problems import shown
from engine.release.contents import CARD, SIGNATURE, SUMS
from engine.release.manifest import MANIFEST, Manifest, has_manifest, refuse_newer_release
from engine.release.provenance import PROVENANCE

# File managers drop these into any folder that they show.
_LITTER = (".DS_Store", "Thumbs.db", "desktop.ini")
# Python leaves this behind when a release's own file is imported. Only a signature counts it as added.
_BYTECODE = re.compile(r"__pycache__/[^/]+\.pyc")


def is_release(folder: Path) -> bool:
    return has_manifest(folder) or (folder / SUMS).is_file()


def released_models(release: Path) -> dict[str, Json]:
    """The manifest's entries by file stem, once every file has been held to its digest."""
    manifest = Manifest.read(release)
    verify_release(release)
    return manifest.models


def verify_release(release: Path) -> None:
    refuse_newer_release(release)
    digests = listed_digests(release)
    found = differences(release, digests) if digests else [f"{SUMS} is missing or empty"]
    if not found:
        found = [f"{name} is missing" for name in (MANIFEST, CARD, PROVENANCE) if name not in digests]
    if not found:
        stated = {
            name: sha
            for model in Manifest.read(release).models.values()
            for name, sha in model["files"].items()
        }
        found = [
            f"{name} is not the file that {MANIFEST} names"
            for name in stated
            if digests.get(name) != stated[name]
        ]
    if found:
        hint = "Copy it again from where it was built, or rebuild it."
        raise RefusedError("\n".join([f"{shown(release)} is not as it was released", *found]), hint=hint)


def listed_digests(release: Path) -> dict[str, str]:
    sums = release / SUMS
    text = sums.read_text(encoding="utf-8", errors="replace") if sums.is_file() else ""
    return {name: digest for digest, name in re.findall(r"^([0-9a-f]{64}) [ *](.+)$", text, re.MULTILINE)}


def every_file(release: Path) -> set[str]:
    """But for the signature, which no list of digests can hold."""
    found = (path for path in release.rglob("*") if path.is_symlink() or not path.is_dir())
    return {path.relative_to(release).as_posix() for path in found} - {SIGNATURE}


def files_of(release: Path) -> set[str]:
    names = (name for name in every_file(release) if name.rpartition("/")[2] not in _LITTER)
    return {name for name in names if not _BYTECODE.fullmatch(name)}


def differences(
    release: Path, digests: dict[str, str], digest_of: Callable[[Path], str] = digest_file
) -> list[str]:
    """How the folder differs from `digests`. SHA256SUMS itself need not be among them."""
    return differences_in(release, files_of(release) - ({SUMS} - digests.keys()), digests, digest_of)


def differences_in(
    release: Path, present: set[str], digests: dict[str, str], digest_of: Callable[[Path], str] = digest_file
) -> list[str]:
    found = [f"{name} is not part of the release" for name in sorted(present - digests.keys())]
    for name, digest in digests.items():
        if name not in present or not (release / name).is_file():
            found.append(f"{name} is missing")
        elif digest_of(release / name) != digest:
            found.append(f"{name} does not match its digest")
    return found
