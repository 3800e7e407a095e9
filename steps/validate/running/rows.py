"""Splits a batch's outputs into each input's own answer."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from engine import StepError
from steps.artifacts import TensorSpec
from steps.validate.inputs.batches import Batch


def row_of(output: NDArray[Any], spec: TensorSpec, batch: Batch, row: int) -> NDArray[Any]:
    """One input's part of an output, without its padding. All of an output that has no batch axis."""
    if output.dtype.kind not in "biuf":
        raise StepError(f'the output "{spec.name}" does not hold numbers', hint="Only numbers are compared.")
    if output.shape[:1] != (batch.size,):
        return output
    values: NDArray[Any] = output[row]
    if batch.compared is None or not is_per_token(spec) or output.shape[:2] != batch.compared.shape:
        return values
    kept: NDArray[Any] = values[batch.compared[row]]
    # Padding means nothing, but a NaN there survives being multiplied by the mask.
    return kept * np.nan if np.isnan(values).any() else kept


def is_per_token(spec: TensorSpec) -> bool:
    """Whether the second axis may be the sequence. In `[batch, 768]`, it is not even if 768 tokens are."""
    if spec.role in ("start_logits", "end_logits", "start_prob", "end_prob"):
        return True
    if len(spec.shape) > 2:
        return True
    return spec.role in (None, "logits") and all(isinstance(size, str) for size in spec.shape[1:])
