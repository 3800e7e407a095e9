"""Opens a checkpoint's weights, in whatever container, as arrays under the source's own names."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from engine import StepError
from steps.files.fluid_tensors import read_tensor
from steps.files.text_files import read_json
from steps.sources.checkpoints.formats import INDEX, TORCH_SUFFIXES
from steps.sources.checkpoints.pdparams import read_pdparams
from steps.sources.checkpoints.safetensors_file import read_safetensors
from steps.sources.checkpoints.torch_file import read_torch

Arrays = dict[str, NDArray[Any]]
Loaders = dict[str, Callable[[], NDArray[Any]]]
"""Each gives its array once, and keeps no hold of it."""

READERS: dict[str, Callable[[Path], Arrays]] = {
    ".pdparams": read_pdparams,
    ".safetensors": read_safetensors,
    **dict.fromkeys(TORCH_SUFFIXES, read_torch),
}

_TEXT = (".json", ".md", ".txt")

# What training keeps beside the weights, and the index buffers that older transformers saved.
_NOT_WEIGHTS = re.compile(
    r"_(moment\d?(_max)?|beta[12]_pow_acc|velocity|fp32_master|ema|avg_squared_(grad|update))_\d+$"
    r"|^\.|\.master$|@|^(scheduled_)?learning_rate|loss_scaling|^num_(good|bad)_steps"
    r"|embeddings\.(position_ids|token_type_ids)$"
)


def open_weights(path: Path) -> Loaders:
    if path.is_dir():
        # A fluid folder may hold any other file too, so only those that turn out to be needed are opened.
        files = sorted(file for file in path.iterdir() if file.is_file() and file.suffix not in _TEXT)
        loaders: Loaders = {file.name: partial(read_tensor, file) for file in files}
    else:
        arrays = _read_shards(path) if path.name.endswith(INDEX) else READERS[path.suffix](path)
        loaders = {name: partial(arrays.pop, name) for name in sorted(arrays)}
    return {name: loader for name, loader in loaders.items() if not _NOT_WEIGHTS.search(name)}


def _read_shards(index: Path) -> Arrays:
    places = read_json(index).get("weight_map")
    if not isinstance(places, dict) or not all(isinstance(shard, str) for shard in places.values()):
        raise StepError(f"{index.name} has no weight_map from tensors to files", hint="Save the model again.")
    suffix = Path(index.name.removesuffix(INDEX)).suffix
    present = {file.name for file in index.parent.glob(f"*{suffix}")}
    shards = sorted(set(places.values()))
    if absent := [shard for shard in shards if shard not in present]:
        raise StepError(
            f"{index.name} lists shards that are not beside it: {', '.join(absent)}",
            hint="Download or copy the whole folder.",
        )
    arrays: Arrays = {}
    for shard in shards:
        found = READERS[suffix](index.parent / shard)
        arrays |= {name: array for name, array in found.items() if places.get(name, shard) == shard}
    return arrays
