"""Reads the modules that sentence-transformers puts after an encoder."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

from numpy.typing import NDArray
from pydantic import BaseModel, PositiveInt

from engine import Json, StepError
from steps.checkpoint.store import SentenceModule, SentenceSettings
from steps.files.text_files import read_json, typed
from steps.sources.checkpoints.safetensors_file import read_safetensors
from steps.sources.checkpoints.sentence_files import (
    CONFIG,
    SETTINGS,
    WEIGHTS,
    listed_modules,
    module_file,
    parse_settings,
)
from steps.sources.names import nearest_file

Named = dict[str, tuple[str, NDArray[Any]]]
"""By canonical name: a tensor's name in the source, and its array."""

_FLAGS = ("pooling_mode_", "include_prompt", "use_residual")


class _Dense(BaseModel):
    in_features: PositiveInt
    out_features: PositiveInt
    bias: bool = True


def read_sentence_modules(
    folder: Path, names: Collection[str], listing: str
) -> tuple[list[SentenceModule], Named]:
    """The modules that `listing` lists, in order, and the weights of the dense ones. Reads only `names`."""
    modules: list[SentenceModule] = []
    tensors: Named = {}
    for kind, place in listed_modules(folder / listing, listing):
        if kind == "Transformer" and not modules:
            continue
        config_name, weights_name = (module_file(names, place, file) for file in (CONFIG, WEIGHTS))
        config: Json = {}
        # With no folder of its own, a module would take the encoder's config for its own.
        if config_name and place.strip("/.") != listing.rpartition("/")[0]:
            config = _read_config(folder, config_name)
        elif kind in ("Pooling", "Dense"):
            raise StepError(
                f"modules.json lists a {kind} module, but {place}/{CONFIG} is missing",
                hint="Download or copy the whole folder, with its subfolders, and name it as the source.",
            )
        if kind == "Dense":
            if weights_name is None:
                raise StepError(
                    f"modules.json lists a Dense module, but {place}/{WEIGHTS} is missing",
                    hint="To convert a pytorch_model.bin, load the model with sentence-transformers "
                    "and save it.",
                )
            number = sum(module.kind == "Dense" for module in modules)
            dense = typed(_Dense, config, f"{place}/{CONFIG}")
            tensors |= _dense_tensors(folder, weights_name, dense, f"dense.{number}")
        modules.append(SentenceModule(kind=kind, config=config))
    return modules, tensors


def read_sentence_settings(folder: Path, names: Collection[str], listing: str) -> SentenceSettings:
    name = nearest_file(names, listing, [SETTINGS])
    return parse_settings(read_json(folder / name) if name else {}, lambda _: None)


def _read_config(folder: Path, name: str) -> Json:
    """With true flags: the text "false" would count as true."""
    config = read_json(folder / name)
    flags = {key: value for key, value in config.items() if key.startswith(_FLAGS)}
    return config | typed(dict[str, bool | None], flags, name)


def _dense_tensors(folder: Path, file: str, dense: _Dense, name: str) -> Named:
    arrays = read_safetensors(folder / file)
    shapes = {"weight": [dense.out_features, dense.in_features]}
    if dense.bias:
        shapes["bias"] = [dense.out_features]
    elif "linear.bias" in arrays:
        raise StepError(f"{file} has a bias, but its {CONFIG} has bias: false", hint="Save the model again.")
    for kind, shape in shapes.items():
        array = arrays.get(f"linear.{kind}")
        if array is None or list(array.shape) != shape:
            fault = "is missing" if array is None else f"has shape {list(array.shape)}, not {shape}"
            raise StepError(f"linear.{kind} in {file} {fault}", hint=f"Check it against its {CONFIG}.")
    return {f"{name}.{kind}": (f"linear.{kind} in {file}", arrays[f"linear.{kind}"].T) for kind in shapes}
