"""Logits for a whole text or pair: one label, a set of labels, or scores."""

from collections.abc import Iterable

import numpy as np

from engine import Json
from steps.artifacts import ModelInfo
from steps.checkpoint.family import OpenCheckpoint
from steps.tasks.parts import labels, metrics
from steps.tasks.parts.decisions import Decider, Evidence, one_label, yes_or_no
from steps.tasks.parts.reading import MULTI_LABEL, Reading, Row, softmax
from steps.tasks.parts.scores import Labelled, Scores, of_numbers
from steps.tasks.parts.setfit import setfit_stages
from steps.tasks.parts.task import Head, HeadOptions, Task

_MOST_SHOWN = 5


def _is_reranker(info: ModelInfo) -> bool:
    return any(spec.role == "logits" and spec.shape[-1:] == [1] for spec in info.outputs)


def _pairs_advice(pairs: bool) -> str:
    """No config says whether a classifier was trained on pairs."""
    if pairs:
        return "One logit is usually a reranker's. If it scores single texts, drop `pairs`."
    return "If it judges two texts, as in entailment, add `with: {pairs: true}`."


def _decode(model: Reading, row: Row) -> Json:
    """Labels, the likeliest first. A regression's values stay in their order, as they are not rivals."""
    logits, problem = row.outputs["logits"], model.problem_type
    if model.choices.multi_label:
        if problem not in (None, MULTI_LABEL):
            raise ValueError(f"multi_label does not apply to a model for {problem}")
        problem = MULTI_LABEL
    if len(logits) == 1 and problem != MULTI_LABEL:
        return {"score": float(logits[0])}
    if problem == "regression":
        scores, order = logits, np.arange(len(logits))
    else:
        sigmoid = np.exp(-np.logaddexp(0, -logits.astype(np.float64)))
        scores = sigmoid if problem == MULTI_LABEL else softmax(logits)
        order = np.argsort(-logits, kind="stable")
    return {
        "labels": [
            {"label": model.label(index), "score": float(scores[index]), "logit": float(logits[index])}
            for index in order.tolist()
        ]
    }


def _show(model: Reading, answer: Json) -> list[str]:
    """The first few labels, and every further one that applies."""
    if "score" in answer:
        return [f"score {answer['score']:.3f}"]
    lines = [
        f"{label['score']:.3f}  {label['label']}"
        for rank, label in enumerate(answer["labels"])
        if rank < _MOST_SHOWN or label["score"] > 0.5 or model.problem_type == "regression"
    ]
    hidden = len(answer["labels"]) - len(lines)
    return [*lines, f"({hidden} more in --json)"] if hidden else lines


def _decider(evidence: Evidence) -> Decider | None:
    if len(evidence.logits_shape) != 1:
        return None
    [width], outputs, problem = evidence.logits_shape, evidence.outputs("logits"), evidence.info.problem_type
    if problem == MULTI_LABEL:
        are_chances = evidence.are_chances(outputs)
        return Decider(
            "label agreement",
            "yes_or_no",
            outputs,
            lambda values: yes_or_no([values], are_chances),
            lambda scores, index: f"{'' if scores[index].argmax() else 'not '}{evidence.label(index)}",
            width,
        )
    if width == 1 or problem == "regression":
        return Decider("rank correlation", "rank", outputs, lambda values: values.reshape(1, -1), width=width)
    return one_label(evidence, width)


def _metrics(data: Labelled) -> Scores | None:
    if (decider := data.decider) is None or not (width := decider.width):
        return None
    if decider.kind == "rank":
        return of_numbers(data, lambda row: decider.scores(row).item()) if width == 1 else None
    names, micro = data.info.labels, metrics.micro_f1(set)

    def items(classes: Iterable[int]) -> list[metrics.Item]:
        return [(None, names[index] if names and index < len(names) else str(index)) for index in classes]

    if decider.kind == "yes_or_no":
        macro = metrics.macro_f1(width, range(width))
        return Scores(
            labels.class_sets(data.labels, names, width, data.place),
            lambda _, row: frozenset(decider.scores(row).argmax(axis=1).nonzero()[0].tolist()),
            {"f1": micro, "accuracy": metrics.ACCURACY, "macro_f1": macro, "micro_f1": micro},
            items,
        )
    macro = metrics.macro_f1(width)
    f1 = metrics.macro_f1(width, [1]) if width == 2 else macro
    return Scores(
        [{index} for index in labels.classes(data.labels, names, width, data.place)],
        lambda _, row: {int(decider.scores(row).argmax())},
        {"accuracy": metrics.ACCURACY, "f1": f1, "macro_f1": macro, "micro_f1": micro},
        items,
    )


def _head(checkpoint: OpenCheckpoint, _options: HeadOptions) -> Head:
    if checkpoint.contents.setfit:
        return {"logits": setfit_stages(checkpoint)}
    return {"logits": (*checkpoint.family.pooled(checkpoint), checkpoint.classifier("sequence_head"))}


TASK = Task(
    head=_head,
    classes=("ForSequenceClassification",),
    is_trained=True,
    claims=lambda contents: bool(contents.setfit),
    outputs=("logits",),
    recognises=lambda shapes, _: "logits" in shapes,
    hub_tag="text-classification",
    precedence=50,
    has_labels=True,
    has_problem_type=True,
    takes_pairs=_is_reranker,
    pairs_advice=_pairs_advice,
    decode=_decode,
    choices=("multi_label",),
    show=_show,
    decider=_decider,
    metrics=_metrics,
)
