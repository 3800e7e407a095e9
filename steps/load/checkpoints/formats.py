"""Which files of a folder are a checkpoint. Works on names alone, so that only those files are fetched."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import PurePosixPath
from typing import Literal

from engine import StepError, did_you_mean
from steps.common.encoder.families import Library
from steps.common.encoder.wording import some

CheckpointFormat = Literal["fluid", "dygraph", "paddlenlp", "huggingface", "paddle-static"]

INDEX = ".index.json"
TORCH_HINT = (
    "PyTorch's pickles are not read. Convert it to safetensors where transformers is installed: load it with "
    "the class in its config's `architectures`, then call `save_pretrained(folder, safe_serialization=True)`."
)
_FLUID_VARIABLE = "encoder_layer_0_*"
_SAFETENSORS = ("model.safetensors", f"model.safetensors{INDEX}")
_SENTENCE_FILE = re.compile(
    r"modules\.json|config_sentence_transformers\.json|\d+_\w+/(config\.json|model\.safetensors)"
)


@dataclass(frozen=True)
class Format:
    description: str
    weights: tuple[str, ...]
    """Patterns for the weights' file, best first."""


# Where a folder holds several, the first wins.
FORMATS: dict[CheckpointFormat, Format] = {
    "fluid": Format("params/ and ernie_config.json", (_FLUID_VARIABLE,)),
    "huggingface": Format("model.safetensors, or its shards, and config.json", _SAFETENSORS),
    "paddlenlp": Format(
        "model_state.pdparams or model.safetensors, or their shards, and config.json or model_config.json",
        (*_SAFETENSORS, "model_state.pdparams", f"model_state.pdparams{INDEX}"),
    ),
    "dygraph": Format("saved_weights.pdparams and ernie_config.json", ("saved_weights.pdparams",)),
    "paddle-static": Format("the .pdparams file of paddle.static.save and a config", ()),
}
LOOKED_FOR = {name: format.description for name, format in FORMATS.items()}
_ANY_WEIGHTS = (f"*.safetensors{INDEX}", f"*.pdparams{INDEX}", "*.pdparams", "*.safetensors")

CONFIG_NAMES: dict[Library, tuple[str, ...]] = {
    "fluid": ("ernie_config.json", "config.json"),
    "dygraph": ("ernie_config.json", "config.json"),
    "paddlenlp": ("config.json", "model_config.json"),
    "huggingface": ("config.json",),
}


def needed_files(
    names: Collection[str], format: CheckpointFormat | None = None, file: str | None = None
) -> list[str]:
    """The checkpoint's files in a listing, without the tokenizer's. Empty if it holds no checkpoint."""
    weights = find_weights(names, format, file)
    if weights is None:
        return []
    configs = beside(weights, {name for names in CONFIG_NAMES.values() for name in names})
    shard = re.compile(r"-\d+-of-\d+".join(map(re.escape, _split_suffix(weights.removesuffix(INDEX)))))
    return sorted(
        name
        for name in names
        if name == weights
        or name in configs
        or (weights not in names and _parent(name) == weights)
        or (weights.endswith(INDEX) and shard.fullmatch(name))
        or ("modules.json" in names and _SENTENCE_FILE.fullmatch(name))
    )


def find_weights(names: Collection[str], format: CheckpointFormat | None, file: str | None) -> str | None:
    """The weights' file or index, or the folder of a fluid checkpoint's variables."""
    if file is not None:
        return _named_weights(names, PurePosixPath(file).as_posix())
    formats = [FORMATS[format]] if format else FORMATS.values()
    patterns = [pattern for candidate in formats for pattern in candidate.weights]
    for pattern in [*patterns, *(_ANY_WEIGHTS if format != "fluid" else ())]:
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
    if format in (None, "huggingface"):
        for name in sorted(names):
            if fnmatchcase(name, "pytorch_model*.bin"):
                raise _torch_error(name)
    return None


def beside(weights: str, file_names: Iterable[str]) -> list[str]:
    """Where files that belong to the weights may be: with them, or else at the top."""
    folders = (PurePosixPath(weights), PurePosixPath(weights).parent, PurePosixPath())
    return [(folder / name).as_posix() for folder in folders for name in file_names]


def _named_weights(names: Collection[str], file: str) -> str | None:
    if file in _variable_folders(names):
        return file
    if file not in names:
        raise StepError(f'the source has no file "{file}"', hint=did_you_mean(file, names), option="file")
    if file.endswith((".bin", ".pt", ".pth", f".bin{INDEX}")):
        raise _torch_error(file)
    return file if any(fnmatchcase(file, pattern) for pattern in _ANY_WEIGHTS) else None


def _torch_error(name: str) -> StepError:
    return StepError(f"the weights are in {name}, and there is no model.safetensors", hint=TORCH_HINT)


def _variable_folders(names: Collection[str]) -> list[str]:
    return sorted({_parent(name) for name in names if fnmatchcase(PurePosixPath(name).name, _FLUID_VARIABLE)})


def _parent(name: str) -> str:
    return PurePosixPath(name).parent.as_posix()


def _split_suffix(name: str) -> tuple[str, str]:
    suffix = PurePosixPath(name).suffix
    return name.removesuffix(suffix), suffix
