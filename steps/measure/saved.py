"""Reads the inputs and outputs that a user saved from their own code."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from engine import StepError
from steps.artifacts import ModelInfo, OnnxModel, TensorSpec
from steps.files.data_file import DataFile
from steps.measure.compare import is_per_token
from steps.measure.library.script import TOKENS
from steps.model.tensor import Array, Tensors
from steps.samples.arrays import load_arrays, read_arrays, require_same_rows
from steps.samples.batches import real_tokens, tokenizer_of
from steps.samples.data import Arrays, Texts
from steps.samples.halves import half_rows, halved

_LABELS = ("label", "labels")


@dataclass(frozen=True)
class Saved:
    data: Texts | Arrays
    outputs: Tensors
    """Those of the model's that the file has, by the model's names."""
    tokens: Tensors
    """By role, what the user's tokenizer made of the texts."""
    real: Array | None
    """`[rows, sequence]`: which positions are not padding, if the file tells."""

    def halved(self, half: int | None) -> "Saved":
        if half is None:
            return self
        rows = half_rows(self.data, half)
        outputs, tokens = ({name: each[name][rows] for name in each} for each in (self.outputs, self.tokens))
        return Saved(halved(self.data, half), outputs, tokens, None if self.real is None else self.real[rows])


def read_saved(path: Path, model: OnnxModel, note: Callable[[str], None]) -> Saved:
    info = model.info
    pad_id = tokenizer_of(model).pad_id if info.text else info.encoder.pad_id or 0
    try:
        return _read(DataFile(path=path), info, pad_id, note)
    except StepError as error:
        raise StepError(error.message, hint=error.hint, option="reference") from None


def _read(file: DataFile, info: ModelInfo, pad_id: int, note: Callable[[str], None]) -> Saved:
    specs = [*info.released_inputs, *info.outputs]
    own_names = {spec.role: spec.name for spec in info.inputs}
    tokens = [
        TensorSpec(name=own_names.get(role, role), dtype="int64", shape=["batch", "sequence"], role=role)
        for role in (TOKENS if info.text else ())
    ]
    known = {name for spec in (*specs, *tokens) for name in (spec.name, spec.role)}
    stored, held = load_arrays(file, {*known, *_LABELS})
    holds = f"It holds: {', '.join(held) or 'nothing'}."
    data = _texts(stored, held, info, file.path) if info.text else read_arrays(file, info)
    count = len(data.texts) if isinstance(data, Texts) else max(map(len, data.feeds.values()))

    def found(wanted: list[TensorSpec]) -> list[tuple[TensorSpec, Array]]:
        names = [(spec, spec.name if spec.name in stored else spec.role) for spec in wanted]
        return [
            (spec, _checked(stored[name], spec, count, f'"{name}" in {file.path}'))
            for spec, name in names
            if name in stored
        ]

    outputs, given = found(info.outputs), {str(spec.role): array for spec, array in found(tokens)}
    if not outputs:
        gives = ", ".join(spec.name for spec in info.outputs)
        raise StepError(
            f"{file.path} has none of the model's outputs", hint=f"{holds} The model gives: {gives}."
        )
    real = real_tokens(data.feeds, info, pad_id) if isinstance(data, Arrays) else _real(given, pad_id)
    by_token = {spec.name: array for spec, array in outputs if runs_along_tokens(spec)}
    lengths = {name: array.shape[1] for name, array in (given | by_token).items()}
    if real is not None and not given:
        lengths["the inputs"] = real.shape[1]
    if len(set(lengths.values())) > 1:
        listed = ", ".join(f"{name} {length}" for name, length in lengths.items())
        raise StepError(
            f"the arrays in {file.path} are padded to different lengths: {listed}",
            hint="Pad them all to one length, on the same side.",
        )
    for spec, array in outputs:
        counted = array[real] if spec.name in by_token and real is not None else array
        if (real is not None or spec.name not in by_token) and not np.isfinite(counted).all():
            hint = "Save it again in float32, or remove those rows."
            raise StepError(f'"{spec.name}" in {file.path} holds NaN or infinity', hint=hint)

    if info.text and by_token and real is None:
        note("The reference has no attention_mask or input_ids, so its padding was taken to be on the right.")
    if unused := [name for name in held if name not in stored]:
        note(f"The model has no such input or output, so the reference's {', '.join(unused)} went unused.")
    return Saved(data, {spec.name: array for spec, array in outputs}, given, real)


def runs_along_tokens(spec: TensorSpec) -> bool:
    """Without a role, only a free second axis may be the sequence."""
    is_free = len(spec.shape) > 1 and isinstance(spec.shape[1], str)
    return is_per_token(spec.role, len(spec.shape)) and (spec.role is not None or is_free)


def _texts(stored: Tensors, held: list[str], info: ModelInfo, path: Path) -> Texts:
    columns: dict[str, list[Any]] = {}
    for name in (spec.name for spec in info.released_inputs):
        if name not in stored:
            raise StepError(
                f'{path} has no array "{name}", and the model takes text',
                hint=f"It holds: {', '.join(held) or 'nothing'}. Add {name}=numpy.array(texts), "
                "or put this validate step before attach_tokenizer.",
            )
        columns[name] = _strings(stored[name], f'"{name}" in {path}')
    if "text_pair" in held and "text_pair" not in columns:
        hint = "Set `pairs: true` in attach_tokenizer."
        raise StepError(f"{path} holds pairs of texts, and the model takes single ones", hint=hint)
    if label := next((name for name in _LABELS if name in stored), None):
        columns["labels"] = np.atleast_1d(stored[label]).tolist()
    require_same_rows({name: len(column) for name, column in columns.items()}, path)
    return Texts(columns["text"], columns.get("text_pair"), columns.get("labels"))


def _strings(array: Array, where: str) -> list[str]:
    hint = "Save a string for each row, as numpy.array(texts) does."
    if array.ndim != 1 or (array.size and array.dtype.kind not in "US"):
        raise StepError(f"{where} holds {array.dtype} values of shape {list(array.shape)}", hint=hint)
    try:
        return [(text if isinstance(text, bytes) else text.encode()).decode() for text in array.tolist()]
    except UnicodeError:
        raise StepError(f"{where} holds a text that is not valid Unicode", hint=hint) from None


def _checked(array: Array, spec: TensorSpec, count: int, where: str) -> Array:
    if array.dtype.kind not in "biuf":
        raise StepError(f"{where} holds {array.dtype} values", hint=f"The model has {spec.dtype} there.")
    if array.ndim == len(spec.shape) - 1 and spec.shape[-1] == 1:
        array = array[..., None]
    sizes = zip(array.shape[1:], spec.shape[1:], strict=False)
    if array.ndim != len(spec.shape) or any(isinstance(want, int) and size != want for size, want in sizes):
        raise StepError(f"{where} has shape {list(array.shape)}", hint=f"The model has {spec.shape} there.")
    if array.shape[:1] != (count,) or not array.size:
        raise StepError(
            f"{where} has shape {list(array.shape)}, but the inputs have {count} rows",
            hint="The first axis of each array counts the examples.",
        )
    return array


def _real(tokens: Tensors, pad_id: int) -> Array | None:
    if "attention_mask" in tokens:
        return np.asarray(tokens["attention_mask"], bool)
    if "input_ids" not in tokens:
        return None
    # A text may spell the pad token out, so only those at either end are padding.
    other = tokens["input_ids"] != pad_id
    return np.asarray(other.cumsum(axis=1) * other[:, ::-1].cumsum(axis=1)[:, ::-1], bool)
