"""Reports each metric that the labels allow, and gates the chosen one."""

from typing import Any

from engine import Context, Gate, Json, Table
from steps.tasks.parts.metrics import ClassScore, by_class
from steps.validate.checks.drops import check_drop, drop_figures, drop_table
from steps.validate.checks.gates import at_least
from steps.validate.checks.parity import Parity
from steps.validate.options import ValidateOptions
from steps.validate.scoring import Scorer

_ABSENT = ClassScore(0.0, 0.0, 0.0, 0)


def check_scores(parity: Parity, scorer: Scorer, options: ValidateOptions) -> Json:
    """Gives the figures of the gated one."""
    context, batches = parity.context, parity.suite.batches.main
    source, model = (scorer.predict(each.answers(batches)) for each in (parity.source, parity.model))
    names = dict.fromkeys([scorer.metric, *scorer.scores.metrics])
    drops = {name: scorer.drop(name, source, model) for name in names}
    context.findings.tables.append(drop_table(drops))
    gated = drops.pop(scorer.metric)
    context.findings.details["metric"] = figures = check_drop(scorer.metric, gated, options, context)
    context.findings.details["other_metrics"] = [drop_figures(name, drop) for name, drop in drops.items()]
    _report_classes(scorer, source, model, context)
    return figures


def min_score_gates(
    scores: list[Json], limit: float | None, *, is_search: bool
) -> tuple[list[Gate], list[Gate]]:
    """Those that the source would pass, so that a step can be to blame, and the others."""
    met: list[Gate] = []
    missed: list[Gate] = []
    if limit is None:
        return met, missed
    causes = (
        "the prompts and the similarity"
        if is_search
        else "the order of the labels, the tokenizer, and the roles of the inputs"
    )
    for each in scores:
        is_met, hint = each["source"] >= limit, f"The source scores {each['source']:.4f}."
        hint += "" if is_met else f" That is too low as well, so check {causes}."
        (met if is_met else missed).append(at_least(each["name"], each["model"], limit, "min_score", hint))
    return met, missed


def _report_classes(scorer: Scorer, source: list[Any], model: list[Any], context: Context) -> None:
    if (items := scorer.scores.items) is None:
        return
    before, after = (by_class(map(items, scorer.scores.truth), map(items, each)) for each in (source, model))
    classes = {name: (before.get(name, _ABSENT), after.get(name, _ABSENT)) for name in sorted(before | after)}
    context.findings.details["classes"] = {
        name: {"source": was._asdict(), "model": now._asdict()} for name, (was, now) in classes.items()
    }
    rows = [
        [name, str(now.support), *(f"{value:.4f}" for value in (now.precision, now.recall, now.f1, was.f1))]
        for name, (was, now) in classes.items()
    ]
    columns = ["class", "labelled", "precision", "recall", "F1", "source's F1"]
    context.findings.tables.append(Table(title="By class", columns=columns, rows=rows, report_only=True))
