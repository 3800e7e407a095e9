"""Opens the releases that `infer`, `diff` and `verify` are given."""

from pathlib import Path
from typing import TYPE_CHECKING

from engine.errors import UsageError, closest, did_you_mean
from engine.release.check import is_release, verify_release
from engine.release.manifest import MANIFEST, Manifest
from engine.run.settings import Settings

if TYPE_CHECKING:
    from steps.commands.releases.model import ReleasedModel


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


def onnx_models(folder: Path, manifest: Manifest) -> dict[str, "ReleasedModel"]:
    from steps.commands.releases.model import ReleasedModel

    return {
        stem: ReleasedModel(folder, stem, entry)
        for stem, entry in manifest.models.items()
        if "signature" in entry
    }


def one_model(path: Path) -> "ReleasedModel":
    """`path` is a release folder, or one of its .onnx files."""
    named = path.suffix == ".onnx" and not path.is_dir() and (path.parent / MANIFEST).is_file()
    folder = path.parent if named else path
    models = onnx_models(folder, open_release(folder))
    if not models:
        raise UsageError(f"{folder} holds no ONNX model", hint="Add `export` to its recipe.")
    stem = path.stem if named else next(iter(models)) if len(models) == 1 else "model"
    if stem not in models:
        hint = did_you_mean(str(path), [str(folder / f"{other}.onnx") for other in models])
        raise UsageError(f"{folder} has no {stem}.onnx, so name one of its models", hint=hint)
    return models[stem]
