"""Scores the source and the model against the user's labels."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from engine import Context, StepError
from steps.artifacts import ModelInfo
from steps.measure.drop import Drop, paired_drop
from steps.model.tensor import Tensors
from steps.tasks.parts.decisions import Decider
from steps.tasks.parts.scores import Labelled, Scores
from steps.tasks.parts.task import Task
from steps.validate.options import ValidateOptions
from steps.validate.suite import Suite


@dataclass(frozen=True)
class Scorer:
    metric: str
    """The one that is gated."""
    scores: Scores
    rows: list[int]
    """In the order that they are run in."""

    def predict(self, answers: Iterable[Tensors]) -> list[Any]:
        """From the answers to a suite's main batches, in the order of the data."""
        by_row = {
            row: self.scores.predict(row, answer) for row, answer in zip(self.rows, answers, strict=True)
        }
        return [by_row[row] for row in range(len(by_row))]

    def drop(self, name: str, source: list[Any], model: list[Any]) -> Drop:
        metric, truth = self.scores.metrics[name], self.scores.truth
        return paired_drop(metric.tally(truth, source), metric.tally(truth, model), metric.total)


def scorer_for(
    suite: Suite,
    info: ModelInfo,
    task: Task,
    decider: Decider | None,
    options: ValidateOptions,
    context: Context,
) -> Scorer | None:
    """None if no score was asked for and none can be had."""
    if suite.labels is None and not options.wants_score:
        return None
    try:
        return _scorer(suite, info, task, decider, options)
    except StepError as error:
        if options.wants_score:
            raise
        context.note(f"Nothing was scored against labels: {error.message}.")
        return None


def _scorer(
    suite: Suite, info: ModelInfo, task: Task, decider: Decider | None, options: ValidateOptions
) -> Scorer:
    wanted: str | None = options.metric
    option = "reference" if isinstance(options.reference, Path) else "data"
    if suite.labels is None and option == "reference":
        hint = "Add an array named `labels`, with one for each row."
        raise StepError("the reference file has no labels to score against", hint=hint, option=option)
    if suite.texts and suite.texts.doubt:
        raise suite.texts.doubt
    if suite.labels is None:
        raise StepError(
            "data has no column that is known to hold labels",
            hint="Name it, as in data: {path: dev.csv, label: stars}.",
            option="data",
        )
    data = Labelled(info, decider, suite.tokenizer, suite.labels, suite.place)
    scores = task.metrics(suite.texts.labelled(info, decider, suite.tokenizer) if suite.texts else data)
    if scores is None or (wanted and wanted not in scores.metrics):
        raise StepError(
            f"{wanted or 'a metric'} cannot be computed for this {info.task or 'kind of'} model on this data",
            hint=f"Use one of: {', '.join(scores.metrics)}."
            if scores
            else "docs/validation.md lists the models that can be scored, and docs/data.md their labels.",
            option="metric" if wanted else option,
        )
    return Scorer(wanted or next(iter(scores.metrics)), scores, suite.rows)
