"""The models of the releases that `infer` and `diff` are given."""

from pathlib import Path

from engine import did_you_mean
from engine.commands import MANIFEST, Manifest, UsageError, open_release
from steps.commands.releases.model import ReleasedModel


def onnx_models(folder: Path, manifest: Manifest) -> dict[str, ReleasedModel]:
    return {
        stem: ReleasedModel(folder, stem, entry)
        for stem, entry in manifest.models.items()
        if "signature" in entry
    }


def one_model(path: Path) -> ReleasedModel:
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
