"""Meets `min_cosine` by raising the most sensitive weights to a higher precision."""

from bisect import bisect_left
from functools import cache

import numpy as np
import onnx_ir as ir

from engine import Context, StepError, Table
from steps.artifacts import Precision
from steps.common.graph.values import Array
from steps.quantize.calibration.float64 import Float64Graph, side_by_side
from steps.quantize.calibration.samples import Batch
from steps.quantize.quantizer import Assignment, Quantizer
from steps.quantize.weights import Group

_RUNGS: tuple[tuple[Precision, Precision], ...] = (("int4", "int8"), ("int8", "fp32"))


def meet_budget(quantizer: Quantizer, asked: Assignment, min_cosine: float, context: Context) -> Assignment:
    """Everything is measured in float64, so that every CPU makes the same choice."""
    batches = quantizer.samples.batches
    expected = _outputs(quantizer.model, batches)

    @cache
    def worst(precisions: tuple[Precision, ...]) -> float:
        context.progress("measuring against min_cosine")
        model = quantizer.build(dict(zip(asked, precisions, strict=True)))
        return float(_cosines(_outputs(model, batches), expected).min())

    def passes(choice: Assignment) -> bool:
        return worst(tuple(choice.values())) >= min_cosine

    chosen = asked
    for low, high in _RUNGS:
        candidates = [group for group, precision in chosen.items() if precision == low]
        if candidates and not passes(chosen):
            ranked = _by_sensitivity(quantizer, candidates, low, context)
            choices = [{**chosen, **dict.fromkeys(ranked[: last + 1], high)} for last in range(len(ranked))]
            chosen = choices[bisect_left(choices, True, hi=len(choices) - 1, key=passes)]

    raised = {
        weight.name: chosen[group] for group in asked if chosen[group] != asked[group] for weight in group
    }
    context.findings.details |= {"raised": raised, "worst_cosine": worst(tuple(chosen.values()))}
    if raised:
        listed = ", ".join(f"{name} ({precision})" for name, precision in raised.items())
        context.note(f"To reach a cosine of {min_cosine}, these have a higher precision: {listed}.")
    return chosen


def _by_sensitivity(
    quantizer: Quantizer, groups: list[Group], low: Precision, context: Context
) -> list[Group]:
    """Most harmful first, by the error that each group causes alone. One batch is enough to rank them."""
    batches = quantizer.samples.batches
    batch = batches[len(batches) // 2]
    expected = _vectors(quantizer.model, batch)

    def error(model: ir.Model) -> float:
        return 1 - float(_cosines(_vectors(model, batch), expected).mean())

    errors: dict[Group, float] = {}
    models = [quantizer.build({group: low}) for group in groups]  # They share the fp32 weights.
    for group, found in zip(groups, side_by_side(error, models), strict=True):
        errors[group] = round(found, 9)  # Ties keep the graph's order, whatever the last bits say.
        context.progress(f"measuring each layer's sensitivity to {low}", len(errors), len(groups))
    ranked = sorted(groups, key=lambda group: -errors[group])
    rows = [[", ".join(weight.name for weight in group), f"{errors[group]:.2e}"] for group in ranked]
    context.findings.tables.append(
        Table(title=f"Sensitivity to {low}", columns=["nodes", "1 - cosine"], rows=rows)
    )
    return ranked


def _outputs(model: ir.Model, batches: list[Batch]) -> list[Array]:
    return [vector for each in side_by_side(lambda batch: _vectors(model, batch), batches) for vector in each]


def _vectors(model: ir.Model, batch: Batch) -> list[Array]:
    """A flat vector for each float output of each row, without its padding."""
    results = dict(Float64Graph(model, model.graph.outputs).run(batch.feeds))
    vectors = []
    for array in (results[value] for value in model.graph.outputs if value in results):
        if array.dtype != np.float64:
            continue
        if batch.mask is not None and array.shape[:2] == batch.mask.shape:
            vectors += [row[mask].ravel() for row, mask in zip(array, batch.mask, strict=True)]
        elif array.ndim > 1 and array[0].size > 1:
            vectors += [row.ravel() for row in array]
        else:  # One number has no direction, so the batch's are compared together.
            vectors.append(array.ravel())
    return vectors


def _cosines(actual: list[Array], expected: list[Array]) -> Array:
    def cosine(a: Array, b: Array) -> float:
        norms = np.linalg.norm(a) * np.linalg.norm(b)
        return float(a @ b / norms) if norms else float(np.array_equal(a, b))

    if not expected:
        raise StepError("min_cosine needs a model with a float output to compare", option="min_cosine")
    return np.array([cosine(a, b) for a, b in zip(actual, expected, strict=True)])
