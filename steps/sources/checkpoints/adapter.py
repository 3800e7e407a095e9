"""Merges a LoRA adapter into its base's weights, as PEFT's `merge_and_unload` does."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from engine import Json, StepError
from steps.sources.checkpoints.adapter_config import (
    ADAPTER_CONFIG,
    ADAPTER_FOLDER,
    ADAPTER_WEIGHTS,
    MERGE_IT,
    Adapter,
    read_adapter,
)
from steps.sources.checkpoints.readers import READERS, Arrays, Loaders

_PART = re.compile(r"(.+)\.(lora_(?:embedding_)?[AB](?:\.bias)?|lora_magnitude_vector)(?:\.weight)?")
_LAST_LAYERS = ("classifier.out_proj.weight", "classifier.weight", "score.weight")
_OF_THE_HEAD = ("id2label", "label2id", "num_labels", "problem_type")
_OTHER_BASE = "Check that the base is the model that the adapter was trained on; load's `base` names another."


@dataclass(frozen=True)
class OpenAdapter:
    settings: Adapter
    modules: dict[str, Arrays]
    """For each adapted module, its LoRA tensors."""
    whole: Arrays
    """Those that take the place of the base's, or that it lacks: a head, biases."""

    def config(self, values: Json) -> Json:
        """The base's config, for the model that was trained."""
        classes = values.get("architectures")
        base = str(classes[0] if isinstance(classes, list) and classes else "")
        trained = self.settings.model_class(base)
        values = values | ({"architectures": [trained]} if trained else {})
        count = next(
            (len(np.atleast_1d(self.whole[name])) for name in _LAST_LAYERS if name in self.whole), None
        )
        labels = values.get("id2label")
        if count is None or (isinstance(labels, dict) and len(labels) == count):
            return values
        return {key: value for key, value in values.items() if key not in _OF_THE_HEAD}

    def merged(self, base: Loaders) -> Loaders:
        own, theirs = self._prefixes(base)
        rename = partial(_in_base, own, theirs)
        if not own:  # It was trained without its base's head, which therefore no longer fits.
            base = {name: loader for name, loader in base.items() if name.startswith(theirs)}
        loaders = base | {
            name if name in base else rename(name): partial(np.asarray, array)
            for name, array in self.whole.items()
        }
        for module, parts in self.modules.items():
            for kind in ("weight", "bias") if "lora_B.bias" in parts else ("weight",):
                if (name := rename(f"{module}.{kind}")) not in loaders:
                    raise StepError(f"the adapter changes {name}, which its base lacks", hint=_OTHER_BASE)
                merge = self._weight if kind == "weight" else self._bias
                loaders[name] = partial(_merged, merge, module, loaders[name])
        return loaders

    def _prefixes(self, base: Collection[str]) -> tuple[str, str]:
        """What the encoder's names start with in the adapter and in the base. A head adds such a prefix."""
        own = ["", *sorted({f"{module.partition('.')[0]}." for module in self.modules})]
        theirs = ["", *sorted({f"{name.partition('.')[0]}." for name in base})]
        return max(
            ((a, b) for a in own for b in theirs),
            key=lambda pair: sum(
                _in_base(pair[0], pair[1], f"{module}.weight") in base for module in self.modules
            ),
        )

    def _weight(self, module: str, weight: NDArray[Any]) -> NDArray[Any]:
        parts, settings = self.modules[module], self.settings
        is_table = "lora_embedding_A" in parts
        names = [f"lora_{'embedding_' * is_table}{side}" for side in "AB"]
        names += ["lora_magnitude_vector"] * bool(settings.use_dora)
        matrix = np.atleast_2d(weight.T if is_table else weight)
        rows, columns, rank = len(matrix), matrix.shape[1], settings.rank(module)
        wanted = dict(zip(names, [(rank, columns), (rows, rank), (rows,)], strict=False))
        found = {name: array.shape for name, array in parts.items() if name != "lora_B.bias"}
        if found != wanted:
            raise StepError(
                f"the adapter has {_shown(found)} for {module}, "
                f"but {ADAPTER_CONFIG} and the base ask for {_shown(wanted)}",
                hint=_OTHER_BASE,
            )
        down, up, *lengths = (parts[name].astype(np.float64) for name in names)
        # einsum sums in one order on every CPU, which BLAS does not.
        matrix = matrix + settings.scale(module) * np.einsum("or,ri->oi", up, down)
        if lengths:
            matrix *= (lengths[0] / np.sqrt((matrix * matrix).sum(axis=1)))[:, None]
        return np.asarray(matrix.T if is_table else matrix)

    def _bias(self, module: str, bias: NDArray[Any]) -> NDArray[Any]:
        added = self.modules[module]["lora_B.bias"]
        if added.shape != bias.shape or self.settings.use_dora:
            raise StepError(f"the adapter's lora_B.bias does not fit {module}", hint=_OTHER_BASE)
        return np.asarray(bias + self.settings.scale(module) * added.astype(np.float64))


def open_adapter(folder: Path, names: Collection[str]) -> OpenAdapter | None:
    """The one that `load` has laid among a checkpoint's files, if any."""
    file = next((name for name in ADAPTER_WEIGHTS if f"{ADAPTER_FOLDER}/{name}" in names), None)
    if file is None:
        return None
    path = folder / ADAPTER_FOLDER / file
    adapter = OpenAdapter(read_adapter(path.with_name(ADAPTER_CONFIG)), {}, {})
    for saved, array in READERS[path.suffix](path).items():
        name = saved.removeprefix("base_model.model.")
        if part := _PART.fullmatch(name):
            adapter.modules.setdefault(part[1], {})[part[2]] = array
        elif name.endswith((".modules_to_save.bias", ".original_module.bias")):
            continue  # With `bias: all`, PEFT saves a head's bias under these names too.
        elif re.search(r"lora_|modules_to_save|original_module|token_adapter", name):
            raise StepError(f"{file} has {saved}, which is not implemented", hint=MERGE_IT)
        else:
            adapter.whole[name.replace(".base_layer.", ".")] = array
    if not adapter.modules:
        raise StepError(f"{file} has no LoRA tensors", hint="Save the adapter again.")
    return adapter


def _merged(merge: Any, module: str, load: Any) -> NDArray[Any]:
    stored: NDArray[Any] = load()
    if stored.dtype.kind in "iu":  # Quantized weights are refused by name later.
        return stored
    with np.errstate(all="ignore"):  # So is what is not finite.
        return np.asarray(merge(module, stored.astype(np.float64)), np.float32)


def _in_base(own: str, theirs: str, name: str) -> str:
    is_head = not name.startswith(own)
    return name if is_head else theirs + name.removeprefix(own)


def _shown(shapes: dict[str, Any]) -> str:
    return ", ".join(f"{name} {list(shape)}" for name, shape in sorted(shapes.items()))
