"""Reports drops in a score with their intervals, and holds them to `max_drop` or to chance."""

from collections.abc import Mapping

from engine import Context, Json, Table
from steps.measure.drop import Drop, examples_needed
from steps.validate.checks.gates import at_most
from steps.validate.options import ValidateOptions

_LEAST_DROP, _SIGMAS = 0.01, 3


def check_drop(
    name: str, drop: Drop, options: ValidateOptions, context: Context, against: str = "The source"
) -> Json:
    """Adds the gate, unless `min_score` stands in for it. Gives the figures for the report's details."""
    if options.max_drop is None and options.min_score is not None:
        return drop_figures(name, drop)
    limit = allowed = _LEAST_DROP if options.max_drop is None else options.max_drop
    hint = f"{against} scores {drop.source:.4f} and the model {drop.model:.4f}."
    if options.max_drop is None and drop.value > limit:
        allowed = max(limit, _SIGMAS * drop.chance)
        hint += " That is beyond chance. To accept it as it is, set max_drop."
    context.findings.gates.append(at_most(f"drop in {name}", drop.value, allowed, "max_drop", hint))
    if drop.source <= limit:
        context.note(
            f"{against} scores only {drop.source:.4f}, so a limit of {limit:g} on the drop in {name} "
            "says nothing. Check that the labels are this model's."
        )
    elif not drop.settles(limit):
        context.note(
            f"The data is too small to tell whether the drop in {name} is within {limit:g}: over "
            f"{drop.examples} examples it is {drop.value:.4f}, {_why_unsettled(drop, limit)}"
        )
    return drop_figures(name, drop) | {"enough_data": drop.settles(limit)}


def _why_unsettled(drop: Drop, limit: float) -> str:
    doubt = f"with a 95% interval of {_interval(drop)}."
    if drop.high <= limit:
        doubt = "but a rarer fault would not show."
    if limit > 0 and drop.examples < (needed := examples_needed(limit)):
        doubt += f" That limit takes at least {needed:,} examples."
    return doubt


def drop_figures(name: str, drop: Drop) -> Json:
    scores = {"name": name, "source": drop.source, "model": drop.model, "drop": drop.value}
    return scores | {"interval": [drop.low, drop.high], "examples": drop.examples}


def drop_table(drops: Mapping[str, Drop], title: str = "Score", against: str = "source") -> Table:
    rows = [
        [name, f"{drop.source:.4f}", f"{drop.model:.4f}", f"{drop.value:.4f}", _interval(drop)]
        for name, drop in drops.items()
    ]
    return Table(title=title, columns=["metric", against, "model", "drop", "95% interval"], rows=rows)


def _interval(drop: Drop) -> str:
    return f"{drop.low:.4f} to {drop.high:.4f}"
