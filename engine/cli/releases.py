"""Opens the releases and the data files that `infer` and `diff` are given."""

from pathlib import Path
from typing import TYPE_CHECKING

from engine.errors import StepError, UsageError, did_you_mean
from engine.release.check import verify_release
from engine.release.manifest import MANIFEST, Manifest

if TYPE_CHECKING:
    from steps.common.samples import Texts
    from steps.releases.model import ReleasedModel


def open_release(folder: Path) -> Manifest:
    manifest = Manifest.read(folder)
    verify_release(folder)
    return manifest


def onnx_models(folder: Path, manifest: Manifest) -> dict[str, "ReleasedModel"]:
    from steps.releases.model import ReleasedModel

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


def read_texts(path: Path, model: "ReleasedModel", header: bool | None = None) -> "Texts":
    from steps.common.data_file import DataFile
    from steps.common.samples import Texts, read_data

    if path.suffix.lower() not in (".txt", ".csv", ".tsv", ".jsonl"):
        raise UsageError(f"{path} is not a file of texts", hint="Give a .txt, .csv, .tsv or .jsonl file.")
    try:
        data = read_data(DataFile(path=path, header=header), model.info, option="file")
    except StepError as error:
        raise UsageError(error.message, hint=error.hint) from None
    assert isinstance(data, Texts)
    return data
