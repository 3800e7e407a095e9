"""Which files of a folder are a checkpoint. Works on names alone, so that only those files are fetched."""

from collections.abc import Collection
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import PurePosixPath
from typing import Literal

from engine import StepError
from steps.checkpoint.config import Library
from steps.sources.checkpoints.sentence_files import LISTING, SETFIT_FILES, SETTINGS
from steps.sources.names import nearest_file
from steps.wording import some

CheckpointFormat = Literal["fluid", "dygraph", "paddlenlp", "huggingface", "paddle-static"]

INDEX = ".index.json"
TORCH_SUFFIXES = (".bin", ".pt", ".pth")
_TORCH = ("pytorch_model.bin", f"pytorch_model.bin{INDEX}", "pytorch_model*.bin")
_FLUID_VARIABLE = "encoder_layer_0_*"
_SAFETENSORS = ("model.safetensors", f"model.safetensors{INDEX}")


@dataclass(frozen=True)
class Format:
    description: str
    weights: tuple[str, ...]
    """Patterns for the weights' file, best first."""


# Where a folder holds several, the first wins.
FORMATS: dict[CheckpointFormat, Format] = {
    "fluid": Format("params/ and ernie_config.json", (_FLUID_VARIABLE,)),
    "huggingface": Format(
        "model.safetensors or pytorch_model.bin, or their shards, and config.json", _SAFETENSORS
    ),
    "paddlenlp": Format(
        "model_state.pdparams or model.safetensors, or their shards, and config.json or model_config.json",
        (*_SAFETENSORS, "model_state.pdparams", f"model_state.pdparams{INDEX}"),
    ),
    "dygraph": Format("saved_weights.pdparams and ernie_config.json", ("saved_weights.pdparams",)),
    "paddle-static": Format("the .pdparams file of paddle.static.save and a config", ()),
}
LOOKED_FOR = {name: format.description for name, format in FORMATS.items()}
_ANY_WEIGHTS = (f"*.safetensors{INDEX}", f"*.pdparams{INDEX}", "*.pdparams", "*.safetensors")

# Best first, with the libraries that write each.
CONFIG_NAMES: dict[str, tuple[Library, ...]] = {
    "ernie_config.json": ("fluid", "dygraph"),
    "config.json": ("fluid", "dygraph", "paddlenlp", "huggingface"),
    "model_config.json": ("paddlenlp",),
}


def needed_files(
    names: Collection[str], format: CheckpointFormat | None = None, file: str | None = None
) -> list[str]:
    """The checkpoint's files in a listing, without its tokenizer's and modules'. Empty if it holds none."""
    weights = find_weights(names, format, file)
    if weights is None:
        return []
    if weights not in names:
        needed = {name for name in names if _parent(name) == weights}
    elif weights.endswith(INDEX):
        suffix = PurePosixPath(weights.removesuffix(INDEX)).suffix
        needed = {
            weights,
            *(name for name in names if _parent(name) == _parent(weights) and name.endswith(suffix)),
        }
        needed = {name for name in needed if PurePosixPath(name).name != "training_args.bin"}
    else:
        needed = {weights}
    needed.update(filter(None, (nearest_file(names, weights, [name]) for name in CONFIG_NAMES)))
    if listing := nearest_file(names, weights, [LISTING]):
        beside = (nearest_file(names, listing, [name]) for name in (SETTINGS, *SETFIT_FILES))
        needed.update(filter(None, [listing, *beside]))
    return sorted(needed)


def find_weights(names: Collection[str], format: CheckpointFormat | None, file: str | None) -> str | None:
    """The weights' file or index, or the folder of a fluid checkpoint's variables."""
    if file is not None:
        return _named_weights(names, format, PurePosixPath(file).as_posix())
    formats = [FORMATS[format]] if format else FORMATS.values()
    patterns = [pattern for candidate in formats for pattern in candidate.weights]
    patterns += _ANY_WEIGHTS if format != "fluid" else ()
    for pattern in [*patterns, *(_TORCH if format in (None, "huggingface") else ())]:
        if pattern == _FLUID_VARIABLE:
            found = [folder for folder in _variable_folders(names) if "/" not in folder]
            found = [folder for folder in found if folder in (".", "params")][:1] or found
        else:
            found = sorted(name for name in names if "/" not in name and fnmatchcase(name, pattern))
        if len(found) > 1:
            raise StepError(
                f"the source holds several sets of weights, or shards without their index: {some(found)}",
                hint="Name one with load's `file`.",
                option="source",
            )
        if found:
            return found[0]
    return None


def _named_weights(names: Collection[str], format: CheckpointFormat | None, file: str) -> str | None:
    if file in _variable_folders(names):
        return file
    if file not in names:
        inside = [name.removeprefix(f"{file}/") for name in names if name.startswith(f"{file}/")]
        found = find_weights(inside, format, None)
        return found and f"{file}/{found}"
    if file.removesuffix(INDEX).endswith(TORCH_SUFFIXES):
        return file
    return file if any(fnmatchcase(file, pattern) for pattern in _ANY_WEIGHTS) else None


def _variable_folders(names: Collection[str]) -> list[str]:
    return sorted({_parent(name) for name in names if fnmatchcase(PurePosixPath(name).name, _FLUID_VARIABLE)})


def _parent(name: str) -> str:
    return PurePosixPath(name).parent.as_posix()
