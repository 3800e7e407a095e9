"""Tells from a source's file names what model it holds."""

from dataclasses import dataclass, field
from posixpath import basename, dirname, join, splitext
from typing import Literal

from engine import StepError
from steps.sources import checkpoints
from steps.sources.fetch.files import Files
from steps.wording import some

ProgramFormat = Literal["pir", "pdmodel", "fluid-program"]
Format = Literal[checkpoints.CheckpointFormat, ProgramFormat, "onnx"]

_LOOKED_FOR: dict[str, str] = {
    **{str(format): files for format, files in checkpoints.LOOKED_FOR.items()},
    "pir": "NAME.json with NAME.pdiparams",
    "pdmodel": "NAME.pdmodel with NAME.pdiparams",
    "fluid-program": "__model__ with __params__, or with a file for each variable",
    "onnx": "NAME.onnx",
}
_SHOWN = 12
_LAYER_WEIGHTS = (".pdparams", ".safetensors")


@dataclass(frozen=True)
class Found:
    kind: Literal["checkpoint", "layer", "onnx", ProgramFormat]
    main: str
    """The graph's file, or the weights' where there is no graph. May be empty for a checkpoint."""
    others: list[str] = field(default_factory=list)


def detect(files: Files, format: Format | None, *, is_layer: bool) -> Found:
    """The source's model. Where it has several kinds, a program at its top wins, then a checkpoint."""
    named = files.named or ""
    candidates = [name for name in sorted(files.names) if not named or f"{name}/".startswith(f"{named}/")]
    if is_layer:
        return _layer(files, candidates)
    graphs = [
        graph
        for name in candidates
        if (graph := _graph_at(files, name, format)) and format in (None, graph.kind)
    ]
    if programs := [graph for graph in graphs if graph.kind != "onnx" and dirname(graph.main) == named]:
        return _only(files, programs)
    try:
        if checkpoint := _checkpoint(files, format):
            return checkpoint
    except StepError as error:
        if not graphs:
            raise
        hint = f"{error.hint} Or load its graph, with `file: {graphs[0].main}`."
        raise StepError(error.message, hint=hint, option=error.option) from None
    if graphs:
        return _only(files, graphs)
    from steps.load.training_run import training_run_error

    raise training_run_error(files) or _unknown(files, format)


def _layer(files: Files, candidates: list[str]) -> Found:
    weights = [name for name in candidates if name.endswith(_LAYER_WEIGHTS)]
    if not weights:
        raise StepError(
            f"{_subject(files)} has no weights for the layer",
            hint='Save them with paddle.save(layer.state_dict(), "weights.pdparams"), or as .safetensors.',
            option="source",
        )
    return _only(files, [Found("layer", name) for name in weights])


def _checkpoint(files: Files, format: Format | None) -> Found | None:
    if format is not None and format not in checkpoints.LOOKED_FOR:
        return None
    names = checkpoints.needed_files(files.names, format, files.named)
    return Found("checkpoint", files.named or "", names) if names else None


def _graph_at(files: Files, name: str, format: Format | None) -> Found | None:
    stated = format if name == files.named else None
    stem, suffix = splitext(name)
    weights = [f"{stem}.pdiparams"] if f"{stem}.pdiparams" in files.names else []
    if suffix.lower() == ".onnx" or stated == "onnx":
        return Found("onnx", name)
    if basename(name) == "__model__" or stated == "fluid-program":
        folder = dirname(name)
        combined = [path for file in ("__params__", "params") if (path := join(folder, file)) in files.names]
        beside = [other for other in files.names if dirname(other) == folder and other != name]
        return Found("fluid-program", name, combined[:1] or beside)
    # Beside a .pdparams and no .pdiparams, the program is a training checkpoint's.
    if suffix == ".pdmodel" and (weights or f"{stem}.pdparams" not in files.names):
        return Found("pdmodel", name, weights)
    if suffix == ".json" and (weights or stated == "pir"):
        return Found("pir", name, weights)
    if suffix == ".pdiparams" and name == files.named:
        program = next((stem + end for end in (".json", ".pdmodel") if stem + end in files.names), None)
        return _graph_at(files, program, format) if program else None
    return None


def _only(files: Files, models: list[Found]) -> Found:
    """The one model that is nearest the top."""
    depth = min(model.main.count("/") for model in models)
    models = [model for model in models if model.main.count("/") == depth]
    if len(models) > 1:
        raise StepError(
            f"{files.label} holds several models: {some([model.main for model in models], _SHOWN)}",
            hint="Choose one with `file`.",
            option="source",
        )
    return models[0]


def _unknown(files: Files, format: Format | None) -> StepError:
    kinds = [format] if format else list(_LOOKED_FOR)
    lines = ["Looked for:", *(f"  {kind}: {_LOOKED_FOR[kind]}" for kind in kinds)]
    if not files.named:
        top_first = sorted(files.names, key=lambda name: (name.count("/"), name))
        lines.append(f"Found: {some(top_first, _SHOWN) or 'no files'}")
    which = f"the {format}" if format else "a known"
    return StepError(
        f"{_subject(files)} is not a model in {which} format",
        hint="\n".join(lines),
        option="format" if format else "source",
    )


def _subject(files: Files) -> str:
    return files.describe(files.named) if files.named else files.label
