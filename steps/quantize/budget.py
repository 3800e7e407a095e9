"""Meets `min_cosine` by raising the most sensitive weights to a higher precision."""

from bisect import bisect_left
from functools import cache

from engine import Context, Table
from steps.artifacts import Precision
from steps.model.threads import side_by_side
from steps.quant.groups import Group
from steps.quantize.cosines import cosines, output_vectors
from steps.quantize.planner import Assignment, Planner

_RUNGS: tuple[tuple[Precision, Precision], ...] = (("int4", "int8"), ("int8", "fp32"))


def meet_budget(planner: Planner, asked: Assignment, min_cosine: float, context: Context) -> Assignment:
    """Everything is measured in float64, so that every CPU makes the same choice."""
    batches = planner.samples.batches
    expected = output_vectors(planner.subject.float32.model, batches, side_by_side)

    @cache
    def worst(precisions: tuple[Precision, ...]) -> float:
        context.progress("measuring against min_cosine")
        model = planner.build(dict(zip(asked, precisions, strict=True)))
        return float(cosines(output_vectors(model, batches, side_by_side), expected).min())

    def passes(choice: Assignment) -> bool:
        return worst(tuple(choice.values())) >= min_cosine

    chosen = asked
    for low, high in _RUNGS:
        candidates = [group for group, precision in chosen.items() if precision == low]
        if candidates and not passes(chosen):
            ranked = _by_sensitivity(planner, candidates, low, context)
            choices = [{**chosen, **dict.fromkeys(ranked[: last + 1], high)} for last in range(len(ranked))]
            chosen = choices[bisect_left(choices, True, hi=len(choices) - 1, key=passes)]

    raised = {
        name: chosen[group] for group in asked if chosen[group] != asked[group] for name in group.weights
    }
    context.findings.details |= {"raised": raised, "worst_cosine": worst(tuple(chosen.values()))}
    if raised:
        listed = ", ".join(f"{name} ({precision})" for name, precision in raised.items())
        context.note(f"To reach a cosine of {min_cosine}, these have a higher precision: {listed}.")
    return chosen


def _by_sensitivity(planner: Planner, groups: list[Group], low: Precision, context: Context) -> list[Group]:
    """Most harmful first, by the error that each group causes alone. One batch is enough to rank them."""
    batches = planner.samples.batches
    middle = [batches[len(batches) // 2]]
    expected = output_vectors(planner.subject.float32.model, middle)

    def error(group: Group) -> float:
        model = planner.build({group: low})
        return 1 - float(cosines(output_vectors(model, middle), expected).mean())

    errors: dict[Group, float] = {}
    for group, found in zip(groups, side_by_side(error, groups), strict=True):
        errors[group] = round(found, 9)  # Ties keep the graph's order, whatever the last bits say.
        context.progress(f"measuring each layer's sensitivity to {low}", len(errors), len(groups))
    ranked = sorted(groups, key=lambda group: -errors[group])
    rows = [[", ".join(group.weights), f"{errors[group]:.2e}"] for group in ranked]
    context.findings.tables.append(
        Table(title=f"Sensitivity to {low}", columns=["weights", "1 - cosine"], rows=rows)
    )
    return ranked
