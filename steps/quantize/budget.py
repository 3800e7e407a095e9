"""Meets `min_cosine` by raising the most sensitive weights to a higher precision."""

from bisect import bisect_left
from functools import cache

import numpy as np
import onnx_ir as ir

from engine import Context, Table
from steps.artifacts import Precision
from steps.common.graph.values import Array
from steps.quantize.calibration.float64 import Float64Graph
from steps.quantize.calibration.samples import Batch
from steps.quantize.smooth import Assignment, Quantizer
from steps.quantize.weights import Group

_RUNGS: tuple[tuple[Precision, Precision], ...] = (("int4", "int8"), ("int8", "fp32"))


def meet_budget(
    quantizer: Quantizer, assignment: Assignment, min_cosine: float, context: Context
) -> Assignment:
    """Everything is measured in float64, so that every CPU makes the same choice."""
    asked, batches = assignment, quantizer.samples.batches
    expected = _outputs(quantizer.model, batches)

    @cache
    def worst(precisions: tuple[Precision, ...]) -> float:
        context.progress("measuring against min_cosine")
        model = quantizer.build(dict(zip(assignment, precisions, strict=True)))
        return float(_cosines(_outputs(model, batches), expected).min())

    for low, high in _RUNGS:
        candidates = [group for group, precision in assignment.items() if precision == low]
        if not candidates or worst(tuple(assignment.values())) >= min_cosine:
            continue
        ranked = _by_sensitivity(quantizer, candidates, low, context)
        choices = [{**assignment, **dict.fromkeys(ranked[:count], high)} for count in range(len(ranked) + 1)]
        passes = bisect_left(
            choices, True, lo=1, key=lambda choice: worst(tuple(choice.values())) >= min_cosine
        )
        assignment = choices[min(passes, len(ranked))]
    raised = {
        w.name: precision
        for group, precision in assignment.items()
        if precision != asked[group]
        for w in group
    }
    context.findings.details |= {"raised": raised, "worst_cosine": worst(tuple(assignment.values()))}
    if raised:
        listed = ", ".join(f"{name} ({precision})" for name, precision in raised.items())
        context.note(f"To reach a cosine of {min_cosine}, these have a higher precision: {listed}.")
    return assignment


def _by_sensitivity(
    quantizer: Quantizer, groups: list[Group], low: Precision, context: Context
) -> list[Group]:
    """Most harmful first, by the error that each group causes alone. One batch is enough to rank them."""
    batches = quantizer.samples.batches
    batch = [batches[len(batches) // 2]]
    expected = _outputs(quantizer.model, batch)
    errors = {}
    for done, group in enumerate(groups):
        context.progress(f"measuring each layer's sensitivity to {low}", done, len(groups))
        errors[group] = 1 - _cosines(_outputs(quantizer.build({group: low}), batch), expected).mean()
    ranked = sorted(groups, key=lambda group: -round(errors[group], 9))
    rows = [[", ".join(weight.name for weight in group), f"{errors[group]:.2e}"] for group in ranked]
    context.findings.tables.append(
        Table(title=f"Sensitivity to {low}", columns=["nodes", "1 - cosine"], rows=rows)
    )
    return ranked


def _outputs(model: ir.Model, batches: list[Batch]) -> list[Array]:
    """A flat vector for each float output of each row, without its padding."""
    graph = Float64Graph(model, model.graph.outputs)
    vectors = []
    for batch in batches:
        results = dict(graph.run(batch.feeds))
        for array in (results[value] for value in model.graph.outputs):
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

    return np.array([cosine(a, b) for a, b in zip(actual, expected, strict=True)] or [1.0])
