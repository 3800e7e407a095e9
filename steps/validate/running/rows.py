"""Splits a batch's outputs into each input's own answer."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from engine import StepError
from steps.artifacts import ModelInfo, TensorSpec
from steps.measure.compare import is_per_token
from steps.measure.saved import Saved, runs_along_tokens
from steps.model.tensor import Array, Tensors
from steps.samples.batches import Batch
from steps.text.windows import first_rows


def of_first_windows(outputs: Tensors, info: ModelInfo) -> Tensors:
    """A row for each text, as the source is given."""
    if info.text is None or info.text.stride is None:
        return outputs
    index = outputs["text_index"]
    return {
        name: each[first_rows(index)] if each.shape[:1] == index.shape else each
        for name, each in outputs.items()
    }


def row_of(output: NDArray[Any], spec: TensorSpec, batch: Batch, row: int) -> NDArray[Any]:
    """One input's part of an output, without its padding. All of an output that has no batch axis."""
    if output.dtype.kind not in "biuf":
        raise StepError(f'the output "{spec.name}" does not hold numbers', hint="Only numbers are compared.")
    if output.shape[:1] != (batch.size,):
        return output
    values: NDArray[Any] = output[row]
    if batch.mask is None or not may_be_per_token(spec) or output.shape[:2] != batch.mask.shape:
        return values
    kept: NDArray[Any] = values[batch.mask[row]]
    # Padding means nothing, but a NaN there survives being multiplied by the mask.
    return kept * np.nan if np.isnan(values).any() else kept


def saved_row(saved: Saved, spec: TensorSpec, batch: Batch, place: int, own: Array | None) -> Array:
    """As `row_of`, from the user's file. `own` marks the batch's real tokens, if it was made from texts."""
    row = batch.rows[place]
    values: Array = saved.outputs[spec.name][row]
    if batch.mask is None or not values.ndim or not may_be_per_token(spec):
        return values
    if own is not None:
        if not runs_along_tokens(spec):
            return values
        length = int(own[place].sum())
        values = values[:length] if saved.real is None else values[saved.real[row]]
        # With other tokens than the model's, it is left for the gates to find.
        return values[batch.mask[place, :length]] if len(values) == length else values
    if saved.real is None or len(values) != saved.real.shape[1]:
        return values
    return np.asarray(values[: batch.mask.shape[1]][batch.mask[place]])


def real_part(tokens: Tensors, real: Array, row: int) -> Tensors:
    return {role: array[row][real[row]] for role, array in tokens.items()}


def may_be_per_token(spec: TensorSpec) -> bool:
    """Whether the second axis may be the sequence. In `[batch, 768]`, it is not even if 768 tokens are."""
    is_open = spec.role in (None, "logits") and all(isinstance(size, str) for size in spec.shape[1:])
    return is_open or is_per_token(spec.role, len(spec.shape))
