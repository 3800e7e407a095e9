"""`input_model`, as the options of `load` and `export`."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

from engine import Json
from steps.artifacts import Task
from steps.commands.olive.section import Section
from steps.export.options import ExportOptions

SOURCE_VARIABLE = "${source}"
_TASK_ALIASES = {"sentiment-analysis": "text-classification", "ner": "token-classification"}
_REASONS = {
    "dynamic_axes": "the batch and sequence axes are always free",
    "input_shapes": "the batch and sequence axes are always free",
    "input_types": "token inputs are int64; fuse_transformer's input_int32 narrows them",
    "output_names": "outputs are named by the task; export's `rename` changes that",
    **dict.fromkeys(
        ("model_path", "model_script", "model_loader"),
        "only Hugging Face and ONNX models carry over; give `source` a safetensors folder or an ONNX file",
    ),
    "dataset": "give quantize's `calibration` and validate's `data` a file of texts",
}


@dataclass(frozen=True)
class Places:
    """Olive reads paths from the working folder, often the config's. A recipe reads them from its own."""

    config: Path
    recipe: Path

    def source(self, name: str) -> str:
        if re.match(r"hf:|https://", name):
            return name
        path = Path(name).expanduser()
        found = next((base / path for base in (Path(), self.config) if os.path.lexists(base / path)), None)
        if found is None and path.suffix != ".onnx" and re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", name):
            return f"hf:{name}"
        return name if path.is_absolute() else os.path.relpath(found or self.config / path, self.recipe)


def read_model(model: Section, places: Places, source: str | None) -> tuple[Json, Json | None]:
    """The options of `load`, and of `export` unless the model is ONNX. `source` overrides its path."""
    kind = (model.text("type") or "").lower()
    if isinstance(model.keys.get("io_config"), str):
        model.leave("io_config", "it names a Python function, which is not run")
        model.take("io_config")
    older, extras, signature = (model.section(key) for key in ("hf_config", "load_kwargs", "io_config"))
    readable = kind in ("hfmodel", "onnxmodel") or older.keys
    name = (_path(model) if readable else None) or older.text("model_name")
    chosen = source or name
    loading = {"source": places.source(chosen) if chosen else SOURCE_VARIABLE}
    if loading["source"].startswith("hf:") and "revision" in extras.keys:
        loading["revision"] = str(extras.take("revision"))

    exporting = None
    is_onnx = source.endswith(".onnx") if source else kind == "onnxmodel"
    if is_onnx:
        if not source and (file := model.text("onnx_file_name")):
            loading["file"] = file
    else:
        exporting = _task(model) or _task(older)
        exporting = signature.options(ExportOptions, {"input_names": "inputs"}, exporting)
    for section in (model, older, extras, signature):
        section.close(_REASONS)
    return loading, exporting


def _path(model: Section) -> str | None:
    if not isinstance(model.keys.get("model_path"), dict):
        return model.text("model_path")
    resource = model.section("model_path")
    if resource.take("type") in ("file", "folder", "string_name"):
        return resource.text("path") or resource.text("name")
    model.leave("model_path", "a source is a path, an https:// address or a hub model")
    return None


def _task(section: Section) -> Json:
    task = section.text("task")
    if task is None:
        return {}
    if (known := _TASK_ALIASES.get(task, task)) in get_args(Task):
        return {"task": known}
    section.leave("task", f"only encoders are exported; for {task}, give `source` an ONNX export")
    return {}
