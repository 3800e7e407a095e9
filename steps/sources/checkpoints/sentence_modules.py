"""Reads the modules that sentence-transformers puts after an encoder."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

from numpy.typing import NDArray
from pydantic import BaseModel, PositiveInt

from engine import Json, StepError
from steps.checkpoint.store import SentenceModule, SentenceSettings
from steps.files.text_files import read_json, typed
from steps.sources.checkpoints.readers import READERS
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
Shapes = dict[str, tuple[str, list[int]]]
"""By the end of its canonical name: a tensor's name in its file, and its shape there."""

_FLAGS = ("pooling_mode_", "include_prompt", "use_residual")


class _Dense(BaseModel):
    in_features: PositiveInt
    out_features: PositiveInt
    bias: bool = True
    use_residual: bool | None = None

    @property
    def shapes(self) -> Shapes:
        matrix = [self.out_features, self.in_features]
        shapes = {"weight": ("linear.weight", matrix)}
        if self.bias:
            shapes["bias"] = "linear.bias", [self.out_features]
        if self.use_residual and self.in_features != self.out_features:
            shapes["shortcut.weight"] = "residual.weight", matrix
        return shapes


class _LayerNorm(BaseModel):
    dimension: PositiveInt

    @property
    def shapes(self) -> Shapes:
        return {kind: (f"norm.{kind}", [self.dimension]) for kind in ("weight", "bias")}


_WEIGHTED: dict[str, type[_Dense | _LayerNorm]] = {"Dense": _Dense, "LayerNorm": _LayerNorm}


def read_sentence_modules(
    folder: Path, names: Collection[str], listing: str
) -> tuple[list[SentenceModule], Named]:
    """The modules that `listing` lists, in order, and their weights. Reads only `names`."""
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
        elif kind in ("Pooling", *_WEIGHTED):
            raise StepError(
                f"modules.json lists a {kind} module, but {place}/config.json is missing",
                hint="Download or copy the whole folder, with its subfolders, and name it as the source.",
            )
        if kind in _WEIGHTED:
            if weights_name is None:
                raise StepError(
                    f"modules.json lists a {kind} module, but {place}/model.safetensors is missing",
                    hint="Download or copy the whole folder, with its subfolders.",
                )
            number = sum(module.kind in _WEIGHTED for module in modules)
            stated: _Dense | _LayerNorm = typed(_WEIGHTED[kind], config, f"{place}/config.json")
            tensors |= _tensors(folder, weights_name, stated.shapes, f"dense.{number}")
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


def _tensors(folder: Path, file: str, shapes: Shapes, name: str) -> Named:
    arrays = READERS[Path(file).suffix.lower()](folder / file)
    if "linear.bias" in arrays and "bias" not in shapes:
        raise StepError(
            f"{file} has a bias, but its config.json has bias: false", hint="Save the model again."
        )
    for own, shape in shapes.values():
        array = arrays.get(own)
        if array is None or list(array.shape) != shape:
            fault = "is missing" if array is None else f"has shape {list(array.shape)}, not {shape}"
            raise StepError(f"{own} in {file} {fault}", hint="Check it against its config.json.")
    return {f"{name}.{end}": (f"{own} in {file}", arrays[own].T) for end, (own, _) in shapes.items()}
