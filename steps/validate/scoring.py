"""Scores the source and the model against the user's labels."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from engine import Context, StepError
from steps.artifacts import ModelInfo
from steps.model.tensor import Tensors
from steps.tasks.parts.decisions import Decider
from steps.tasks.parts.scores import Labelled
from steps.tasks.parts.task import Task
from steps.validate.options import ValidateOptions
from steps.validate.suite import Suite


@dataclass(frozen=True)
class Scorer:
    metric: str
    score: Callable[[Iterable[Tensors]], float]
    """Takes the answers to a suite's main batches."""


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
    texts = suite.texts
    words = (texts.words or [text.split() for text in texts.texts]) if texts and not texts.pairs else None
    unpaired = bool(texts and texts.unpaired)
    possible = task.metrics(
        Labelled(info, decider, suite.tokenizer, suite.labels, suite.place, words, unpaired)
    )
    metric = wanted or next(iter(possible), None)
    if metric is None or metric not in possible:
        raise StepError(
            f"{metric or 'a metric'} cannot be computed for this {info.task or 'kind of'} model on this data",
            hint=f"Use {' or '.join(possible)}."
            if possible
            else "Classifiers, taggers and rerankers can be scored, and embedding models on scored pairs.",
            option="metric" if wanted else option,
        )
    predict, total = possible[metric]()

    def score(answers: Iterable[Tensors]) -> float:
        by_row = dict(zip(suite.rows, map(predict, answers), strict=True))
        return total([by_row[row] for row in range(len(by_row))])

    return Scorer(metric, score)
