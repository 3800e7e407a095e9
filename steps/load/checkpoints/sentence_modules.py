"""Reads the modules that sentence-transformers puts after an encoder."""

from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from engine import Json, StepError
from steps.common.encoder.store import SentenceModule, SentenceSettings
from steps.common.text_files import parse_json, read_json, read_text
from steps.load.checkpoints.safetensors_file import read_safetensors

Named = dict[str, tuple[str, NDArray[Any]]]
"""By canonical name: a tensor's name in the source, and its array."""


def read_sentence_modules(listing: Path) -> tuple[list[SentenceModule], Named]:
    """The modules that modules.json lists, in order, and the weights of the dense ones."""
    folder = listing.parent
    modules: list[SentenceModule] = []
    tensors: Named = {}
    for kind, place in _listed(listing):
        if kind == "Transformer" and not modules:
            continue
        config: Json = {}
        if kind in ("Pooling", "Dense"):
            if place not in {path.parent.name for path in folder.glob("*/config.json")}:
                raise StepError(
                    f"modules.json lists a {kind} module, but {place}/config.json is missing",
                    hint="Download or copy the whole folder, with its subfolders.",
                )
            config = read_json(folder / place / "config.json")
        if kind == "Dense":
            number = sum(module.kind == "Dense" for module in modules)
            tensors |= _dense_tensors(folder, place, config, f"dense.{number}")
        modules.append(SentenceModule(kind=kind, config=config))
    return modules, tensors


def read_sentence_settings(listing: Path) -> SentenceSettings:
    path = listing.with_name("config_sentence_transformers.json")
    settings = read_json(path) if path.is_file() else {}
    prompts, width = settings.get("prompts"), settings.get("truncate_dim")
    prompt = prompts.get(str(settings.get("default_prompt_name"))) if isinstance(prompts, dict) else None
    if width is not None and (type(width) is not int or width < 1):
        raise StepError(
            f"{path.name} has truncate_dim: {width!r:.60}, which is not a whole number above 0",
            hint="Correct it or remove it.",
        )
    return SentenceSettings(prompt=str(prompt or ""), truncate_dim=width)


def _listed(path: Path) -> list[tuple[str, str]]:
    entries = parse_json(read_text(path), path)
    if not isinstance(entries, list) or not all(
        isinstance(entry, dict) and "type" in entry for entry in entries
    ):
        raise StepError(
            "modules.json is not a list of modules with their types", hint="Save the model again."
        )
    types = [str(entry["type"]) for entry in entries]
    # Another package's class may share a name with one of sentence-transformers' and do something else.
    kinds = [name.rpartition(".")[2] if name.startswith("sentence_transformers.") else name for name in types]
    return [(kind, str(entry.get("path", ""))) for kind, entry in zip(kinds, entries, strict=True)]


def _dense_tensors(folder: Path, place: str, config: Json, name: str) -> Named:
    file = f"{place}/model.safetensors"
    if not (folder / file).is_file():
        raise StepError(
            f"modules.json lists a Dense module, but {file} is missing",
            hint="To convert a pytorch_model.bin, load the model with sentence-transformers and save it.",
        )
    arrays = read_safetensors(folder / file)
    outputs = config.get("out_features")
    shapes = {"weight": [outputs, config.get("in_features")]} | (
        {"bias": [outputs]} if config.get("bias", True) else {}
    )
    for kind, shape in shapes.items():
        array = arrays.get(f"linear.{kind}")
        if array is None or list(array.shape) != shape:
            fault = "is missing" if array is None else f"has shape {list(array.shape)}, not {shape}"
            raise StepError(f"linear.{kind} in {file} {fault}", hint=f"Check it against {place}/config.json.")
    return {f"{name}.{kind}": (f"linear.{kind} in {file}", arrays[f"linear.{kind}"].T) for kind in shapes}
