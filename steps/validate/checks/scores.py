"""Reports each metric that the labels allow, and gates the chosen one."""

from typing import Any

from engine import Context, Table
from steps.tasks.parts.metrics import ClassScore, by_class
from steps.validate.checks.drops import check_drop, drop_figures, drop_table
from steps.validate.checks.parity import Parity
from steps.validate.options import ValidateOptions
from steps.validate.scoring import Scorer

_ABSENT = ClassScore(0.0, 0.0, 0.0, 0)


def check_scores(parity: Parity, scorer: Scorer, options: ValidateOptions) -> float:
    """Gives the model's score."""
    context, batches = parity.context, parity.suite.batches.main
    source, model = (scorer.predict(each.answers(batches)) for each in (parity.source, parity.model))
    names = dict.fromkeys([scorer.metric, *scorer.scores.metrics])
    drops = {name: scorer.drop(name, source, model) for name in names}
    context.findings.tables.append(drop_table(drops))
    gated = drops.pop(scorer.metric)
    context.findings.details["metric"] = check_drop(scorer.metric, gated, options, context)
    context.findings.details["other_metrics"] = [drop_figures(name, drop) for name, drop in drops.items()]
    _report_classes(scorer, source, model, context)
    return gated.model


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
