"""Scores the source and the model against the user's labels."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from engine import Context, StepError
from steps.artifacts import ModelInfo
from steps.model.tensor import Tensors
from steps.tasks.parts.decisions import Decider
from steps.tasks.parts.scores import Labelled
from steps.tasks.parts.task import Task
from steps.validate.options import ValidateOptions
from steps.validate.suite import Suite

_SHUFFLES = 100


@dataclass(frozen=True)
class Scorer:
    metric: str
    predict: Callable[[Iterable[Tensors]], list[Any]]
    """From the answers to a suite's main batches, in the order of the data."""
    total: Callable[[list[Any]], float]
    examples: int

    def chance(self, source: list[Any], model: list[Any]) -> float:
        """How large a drop is if neither is better, so that each example's predictions may swap."""
        random, drops = np.random.default_rng(0), []
        for _ in range(_SHUFFLES):
            # A pair to be embedded is two rows: the first texts, then the second ones.
            swaps = np.resize(random.random(self.examples) < 0.5, len(source))
            first, second = zip(
                *((b, a) if swap else (a, b) for a, b, swap in zip(source, model, swaps, strict=True)),
                strict=True,
            )
            drops.append(self.total(list(first)) - self.total(list(second)))
        return float(np.sqrt(np.mean(np.square(drops))))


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

    def in_order(answers: Iterable[Tensors]) -> list[Any]:
        by_row = dict(zip(suite.rows, map(predict, answers), strict=True))
        return [by_row[row] for row in range(len(by_row))]

    return Scorer(metric, in_order, total, len(suite.labels))
