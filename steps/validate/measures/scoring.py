"""Scores the source and the model against the user's labels."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import chain, takewhile
from typing import Any

from engine import Context, StepError
from steps.artifacts import ModelInfo, TensorSpec
from steps.onnx.session import Tensors
from steps.text.source import SourceTokenizer
from steps.validate.inputs.suite import Suite
from steps.validate.measures import labels, metrics
from steps.validate.measures.closeness import cosine, row_vector
from steps.validate.measures.decisions import Decider
from steps.validate.options import Metric, ValidateOptions

Score = Callable[[Iterable[Tensors]], float]
"""Takes the answers to a suite's main batches."""


@dataclass(frozen=True)
class Scorer:
    metric: Metric
    score: Score


def scorer_for(
    suite: Suite, info: ModelInfo, decider: Decider | None, options: ValidateOptions, context: Context
) -> Scorer | None:
    """None if no score was asked for and none can be had."""
    if suite.labels is None and not options.wants_score:
        return None
    try:
        return _scorer(suite, info, decider, options.metric)
    except StepError as error:
        if options.wants_score:
            raise
        context.note(f"Nothing was scored against labels: {error.message}.")
        return None


def _scorer(suite: Suite, info: ModelInfo, decider: Decider | None, wanted: Metric | None) -> Scorer:
    if suite.labels is None:
        raise StepError(
            "data has no column that is known to hold labels",
            hint="Name it, as in data: {path: dev.csv, label: stars}.",
            option="data",
        )
    possible = _possible_metrics(suite, info, decider)
    metric = wanted or next(iter(possible), None)
    if metric is None or metric not in possible:
        raise StepError(
            f"{metric or 'a metric'} cannot be computed for this {info.task or 'kind of'} model on this data",
            hint=f"Use {' or '.join(possible)}."
            if possible
            else "Classifiers, taggers and rerankers can be scored, and embedding models on scored pairs.",
            option="metric" if wanted else "data",
        )
    if decider is None:
        output = next((spec for spec in info.outputs if spec.role == "embedding"), info.outputs[0])
        return Scorer(metric, _similarity_score(suite, suite.labels, output))
    if decider.kind == "rank":
        truth = labels.scores(suite.labels, suite.place)
        return Scorer(
            metric,
            lambda rows: metrics.spearman(truth, _each(suite, rows, lambda row: decider.scores(row).item())),
        )
    if info.task == "token-classification":
        return Scorer(metric, _tag_score(suite, suite.labels, decider, metric))
    score = _label_set_score if decider.kind == "label_set" else _class_score
    return Scorer(metric, score(suite, suite.labels, decider, metric))


def _possible_metrics(suite: Suite, info: ModelInfo, decider: Decider | None) -> list[Metric]:
    if decider is None:
        return ["spearman"] if suite.texts and suite.texts.unpaired else []
    if decider.kind == "rank":
        return ["spearman"] if decider.width == 1 else []
    if decider.kind == "label_set":
        return ["f1", "accuracy"]
    if info.task == "token-classification":
        return ["entity_f1", "accuracy"] if suite.texts and not suite.texts.pairs and info.labels else []
    return ["accuracy", "f1"] if decider.width else []


def _each(suite: Suite, answers: Iterable[Tensors], reduce: Callable[[Tensors], Any]) -> list[Any]:
    """What `reduce` makes of each answer, in the order of the data."""
    by_row = dict(zip(suite.rows, map(reduce, answers), strict=True))
    return [by_row[row] for row in range(len(by_row))]


def _similarity_score(suite: Suite, given: list[Any], output: TensorSpec) -> Score:
    truth = labels.scores(given, suite.place)

    def score(answers: Iterable[Tensors]) -> float:
        vectors = _each(suite, answers, lambda answer: row_vector(answer[output.name], output))
        return metrics.spearman(truth, list(map(cosine, vectors[: len(truth)], vectors[len(truth) :])))

    return score


def _class_score(suite: Suite, given: list[Any], decider: Decider, metric: Metric) -> Score:
    count = decider.width
    assert count
    truth = labels.classes(given, decider.labels, count, suite.place)

    def score(answers: Iterable[Tensors]) -> float:
        predicted = _each(suite, answers, lambda answer: int(decider.scores(answer).argmax()))
        if metric == "f1":
            return metrics.f1(truth, predicted, count)
        return metrics.accuracy(truth, predicted)

    return score


def _label_set_score(suite: Suite, given: list[Any], decider: Decider, metric: Metric) -> Score:
    assert decider.width
    truth = labels.class_sets(given, decider.labels, decider.width, suite.place)

    def chosen(answer: Tensors) -> frozenset[int]:
        return frozenset(decider.scores(answer).argmax(axis=1).nonzero()[0].tolist())

    measure = metrics.micro_f1 if metric == "f1" else metrics.accuracy
    return lambda answers: measure(truth, _each(suite, answers, chosen))


def _tag_score(suite: Suite, given: list[Any], decider: Decider, metric: Metric) -> Score:
    """A word takes the tag of its first token, and one that was cut off takes none."""
    assert suite.texts
    assert suite.tokenizer
    names = decider.labels or []
    words = suite.texts.words or [text.split() for text in suite.texts.texts]
    truth = _tags(suite, given, words, names)
    starts = [_word_starts(row, suite.tokenizer) for row in words]

    def score(answers: Iterable[Tensors]) -> float:
        choices = _each(suite, answers, lambda answer: decider.scores(answer).argmax(axis=1))
        predicted = [
            [names[tags[start]] if start < len(tags) - 1 else "O" for start in row]
            for tags, row in zip(choices, starts, strict=True)
        ]
        if metric == "entity_f1":
            return metrics.entity_f1(truth, predicted)
        return metrics.accuracy(list(chain(*truth)), list(chain(*predicted)))

    return score


def _tags(suite: Suite, given: list[Any], words: list[list[str]], names: list[str]) -> list[list[str]]:
    rows = [tags if isinstance(tags, list) else str(tags).split() for tags in given]
    for row, tags in enumerate(rows):
        if len(tags) != len(words[row]) or not tags:
            raise StepError(
                f"data, {suite.place(row)}: {len(words[row])} words have {len(tags)} tags",
                hint="Give a tag for each word, as two lists or as two texts with spaces between the items.",
                option="data",
            )
    return [
        [names[index] for index in row] for row in labels.class_lists(rows, names, len(names), suite.place)
    ]


def _word_starts(words: list[str], tokenizer: SourceTokenizer) -> list[int]:
    opening = sum(
        len(part["ids"]) for part in takewhile(lambda part: "ids" in part, tokenizer.template(False))
    )
    before = (" ".join(words[:count]) for count in range(len(words)))
    return [opening + len(tokenizer.compiled.encode(text, add_special_tokens=False)) for text in before]
