"""Opens the releases that commands are given."""

from pathlib import Path

from engine.errors import UsageError, closest
from engine.release.check import is_release, verify_release
from engine.release.manifest import Manifest
from engine.run.settings import Settings


def releases_in(folder: Path) -> list[Path]:
    """Those in a folder such as --out. Hidden ones are still being written."""
    return [path for path in sorted(folder.glob("[!.]*")) if is_release(path)]


def open_release(folder: Path) -> Manifest:
    if not is_release(folder):
        problem = "is not a release" if folder.exists() else "does not exist"
        raise UsageError(f"{folder} {problem}", hint=_release_meant(folder))
    manifest = Manifest.read(folder)
    verify_release(folder)
    return manifest


def _release_meant(path: Path) -> str:
    """People name the recipe, the build, or the folder above the release."""
    if is_release(path.parent):
        return f'Did you mean "{path.parent}"?'
    if inside := releases_in(path):
        return f"Choose from: {', '.join(map(str, inside))}."
    name = path.stem if path.suffix in (".yaml", ".yml") else path.name
    near = {
        release.name: release for folder in (Settings.out, path.parent) for release in releases_in(folder)
    }
    if close := closest(name, near):
        return f'Did you mean "{near[close]}"?'
    return "Name a folder that `engine run` wrote, such as dist/NAME."
