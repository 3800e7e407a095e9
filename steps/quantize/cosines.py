"""How closely two models agree on calibration batches, measured in float64."""

from collections.abc import Callable, Iterable
from functools import partial

import numpy as np
import onnx_ir as ir

from engine import StepError
from steps.model.tensor import Array
from steps.quant.float64 import Float64Graph
from steps.samples.calibration import Batch
from steps.tasks.parts.metrics import cosine

Outputs = dict[ir.Value, Array]
Map = Callable[[Callable[[Batch], Outputs], list[Batch]], Iterable[Outputs]]


def output_vectors(model: ir.Model, batches: list[Batch], each: Map = map) -> list[Array]:
    """A flat vector for each float output of each row, without its padding.

    One number has no direction, so an output with no more than that gives one vector for all rows.
    """
    vectors: list[Array] = []
    numbers: dict[ir.Value, list[Array]] = {}
    for batch, outputs in zip(batches, each(partial(_float_outputs, model), batches), strict=True):
        for value, array in outputs.items():
            if batch.mask is not None and array.shape[:2] == batch.mask.shape:
                vectors += [row[mask].ravel() for row, mask in zip(array, batch.mask, strict=True)]
            elif array.ndim > 1 and array[0].size > 1:
                vectors += [row.ravel() for row in array]
            else:
                numbers.setdefault(value, []).append(array.ravel())
    return vectors + [np.concatenate(parts) for parts in numbers.values()]


def cosines(actual: list[Array], expected: list[Array]) -> Array:
    if not expected:
        raise StepError("min_cosine needs a model with a float output to compare", option="min_cosine")
    return np.array([_cosine(a, b) for a, b in zip(actual, expected, strict=True)])


def _float_outputs(model: ir.Model, batch: Batch) -> Outputs:
    results = Float64Graph(model, model.graph.outputs).run(batch.feeds)
    return {value: array for value, array in results if array.dtype == np.float64}


def _cosine(actual: Array, expected: Array) -> float:
    finite = np.isfinite(expected)  # Logits may be masked with minus infinity.
    return cosine(actual[finite], expected[finite])
