"""Reads a user's .npz file as feeds for a model's core."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from engine import StepError, did_you_mean
from steps.artifacts import ModelInfo, TensorSpec
from steps.files.data_file import DataFile
from steps.model.tensor import Tensors
from steps.samples.data import Arrays


def read_arrays(file: DataFile, info: ModelInfo) -> Arrays:
    """Arrays are found by an input's name or its role. The others are left alone."""
    if isinstance(file.label, list):
        raise StepError("label names several arrays", hint="Give one, with a column for each class.")
    wanted = {name for spec in info.inputs for name in (spec.name, spec.role)}
    stored, held = load_arrays(file, wanted | {file.label, "label", "labels"})
    feeds = {spec.name: _feed(stored, held, spec, info, file) for spec in info.inputs}
    if file.label is not None and file.label not in stored:
        raise StepError(f'{file.path} has no array "{file.label}"', hint=did_you_mean(str(file.label), held))
    label = next((name for name in (file.label, "label", "labels") if name in stored), None)
    labels = {} if label is None else {str(label): stored[str(label)]}
    rows = {name: len(array) if array.ndim else 0 for name, array in {**feeds, **labels}.items()}
    require_same_rows(rows, file.path)
    return Arrays(feeds, next((array.tolist() for array in labels.values()), None))


def require_same_rows(rows: dict[str, int], path: Path) -> None:
    if len(set(rows.values())) != 1 or 0 in rows.values():
        counts = ", ".join(f"{name} has {count}" for name, count in rows.items())
        raise StepError(
            f"the arrays in {path} need the same number of rows, and at least one: {counts}",
            hint="The first axis of each array counts the examples.",
        )


def load_arrays(file: DataFile, wanted: Collection[str | int | None]) -> tuple[Tensors, list[str]]:
    """The `wanted` arrays that the file has, and the names of all."""
    try:
        with file.path.open("rb") as handle, np.lib.npyio.NpzFile(handle, allow_pickle=False) as archive:
            return {
                name: np.asarray(archive[name]) for name in archive.files if name in wanted
            }, archive.files
    except Exception as error:  # A damaged archive raises whatever zipfile, zlib or the header's parser does.
        raise StepError(
            f"cannot read {file.path} as an .npz file: {error}",
            hint="Write it with numpy.savez(path, name=array, ...), from numbers or strings, not objects.",
        ) from None


def _feed(
    stored: Tensors, held: list[str], spec: TensorSpec, info: ModelInfo, file: DataFile
) -> NDArray[Any]:
    name = spec.name if spec.name in stored else spec.role
    if name not in stored:
        raise StepError(
            f'{file.path} has no array for the input "{spec.name}"',
            hint=f"It holds: {', '.join(held) or 'nothing'}. "
            f"The model takes: {', '.join(each.name for each in info.inputs)}.",
        )
    array, where = stored[name], f'"{name}" in {file.path}'
    if array.ndim == len(spec.shape) - 1 and spec.shape[-1] == 1:
        array = array[..., None]
    sizes = zip(array.shape[1:], spec.shape[1:], strict=False)
    if array.ndim != len(spec.shape) or any(
        size == 0 or (isinstance(wanted, int) and size != wanted) for size, wanted in sizes
    ):
        raise StepError(f"{where} has shape {list(array.shape)}", hint=f"The model takes {spec.shape}.")
    if array.dtype.kind not in "biuf" or spec.dtype == "string":
        raise StepError(f"{where} holds {array.dtype} values", hint=f"The model takes {spec.dtype}.")
    with np.errstate(invalid="ignore", over="ignore"):
        feed = array.astype(spec.dtype)
    if not np.isfinite(feed).all() or (feed.dtype.kind != "f" and not np.array_equal(feed, array)):
        raise StepError(f"{where} holds values that are not finite {spec.dtype}", hint="Remove those rows.")
    vocabulary = info.encoder.vocab_size
    if spec.role == "input_ids" and vocabulary and ((feed < 0) | (feed >= vocabulary)).any():
        raise StepError(
            f"{where} holds ids outside the model's vocabulary, 0 to {vocabulary - 1}",
            hint="Make them with this model's tokenizer.",
        )
    return feed
