"""The models of the releases that `infer` and `diff` are given."""

from pathlib import Path

from engine import did_you_mean
from engine.commands import MANIFEST, Manifest, UsageError, open_release, printable, say
from steps.commands.releases.model import ReleasedModel
from steps.tasks.parts.reading import MULTI_LABEL


def onnx_models(folder: Path, manifest: Manifest, trust_library: bool = False) -> dict[str, ReleasedModel]:
    return {
        stem: ReleasedModel(folder, stem, entry, trust_library)
        for stem, entry in manifest.models.items()
        if "signature" in entry
    }


def one_model(path: Path, trust_library: bool = False) -> ReleasedModel:
    """`path` is a release folder, or one of its .onnx files."""
    named = path.suffix == ".onnx" and not path.is_dir() and (path.parent / MANIFEST).is_file()
    folder = path.parent if named else path
    models = onnx_models(folder, open_release(folder), trust_library)
    if not models:
        hint = "Add `export` to its recipe or, beside a package, name the validated model in `release`."
        raise UsageError(f"{folder} holds no ONNX model", hint=hint)
    stem = path.stem if named else next(iter(models)) if len(models) == 1 else "model"
    if stem not in models:
        hint = did_you_mean(str(path), [str(folder / f"{other}.onnx") for other in models])
        raise UsageError(f"{folder} has no {stem}.onnx, so name one of its models", hint=hint)
    return models[stem]


def with_problem_type(models: list[ReleasedModel], multi_label: bool) -> list[ReleasedModel]:
    """A classifier that does not say how it was trained is read by the flag, or as its fellow is."""
    stated = {model.info.problem_type for model in models if model.is_classifier} - {None}
    silent = [model for model in models if model.is_classifier and model.info.problem_type is None]
    if multi_label and not (silent or MULTI_LABEL in stated):
        reason = (
            f"is a model for {stated.pop()}" if stated else "is not a text classifier with several labels"
        )
        raise UsageError(f"--multi-label does not apply: {models[-1].release} {reason}", hint="Drop it.")
    problem = MULTI_LABEL if multi_label else next(iter(stated), None)
    if silent and not multi_label:
        reading = (
            f"{problem} is assumed, as in the other release"
            if problem
            else "one label for each text is assumed, with a softmax. If several apply, give --multi-label"
        )
        names = " and ".join(dict.fromkeys(str(model.release) for model in silent))
        say(printable(f"note: there is no `problem_type` in {names}, so {reading}"))
    return [model.with_entry(problem_type=problem) if model in silent else model for model in models]
