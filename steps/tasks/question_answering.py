"""The one span of a passage that answers a question."""

import math

import numpy as np

from engine import Json
from steps.checkpoint.family import OpenCheckpoint
from steps.model.encoder import Channel
from steps.model.tensor import Tensors
from steps.tasks.parts import annotations, metrics
from steps.tasks.parts.decisions import Decider, Evidence, as_logits
from steps.tasks.parts.metrics import Floats
from steps.tasks.parts.reading import LONGEST_ANSWER, Reading, Row, softmax
from steps.tasks.parts.scores import Labelled, Scores, span_reader
from steps.tasks.parts.spans import passages, span_lines
from steps.tasks.parts.task import Head, HeadOptions, Task

_OUTPUTS = ("start_logits", "end_logits")
_CANDIDATES = 12
"""Of each window, as in transformers."""


def _possible(spans: Floats, otherwise: float, longest: int = LONGEST_ANSWER) -> Floats:
    """`spans` has a row for each first token, and a column for each last one."""
    allowed = np.tri(len(spans), k=min(longest, len(spans)) - 1) > np.tri(len(spans), k=-1)
    return np.where(allowed, spans, otherwise)


def _decode(model: Reading, row: Row) -> Json:
    """The best spans are widened to whole words, and those that then read the same add up their scores."""
    found: dict[str, Json] = {}
    no_answer = 1.0
    for outputs, passage in passages(row):
        # The row's first token stands for no answer.
        rivals = sorted({0, *passage.positions})
        starts, ends = (softmax(outputs[role][rivals]) for role in _OUTPUTS)
        count = len(passage.positions)
        no_answer = min(no_answer, starts[0] * ends[0] if len(rivals) > count else 0)
        scores = _possible(
            np.outer(starts[-count:], ends[-count:]), 0, model.choices.max_answer_length
        ).ravel()
        words = [word for word in passage.words() for _ in word]
        possible = np.flatnonzero(scores)
        for best in possible[np.argsort(-scores[possible], kind="stable")[:_CANDIDATES]].tolist():
            span = passage.span(words[best // count][0], words[best % count][-1])
            found.setdefault(span["text"].lower(), span | {"score": 0.0})["score"] += float(scores[best])
    found.pop("", None)
    answer = max(found.values(), key=lambda span: span["score"], default=None)
    return {
        "answer": None if answer and model.choices.allow_no_answer and answer["score"] < no_answer else answer
    }


def _decider(evidence: Evidence) -> Decider | None:
    if not (outputs := evidence.outputs(*_OUTPUTS)):
        return None
    are_chances = evidence.are_chances(outputs)

    def arrange(*ends: Floats) -> Floats:
        starts, stops = (as_logits(each.ravel(), are_chances) for each in ends)
        return _possible(np.add.outer(starts, stops), -np.inf).reshape(1, -1)

    def show(scores: Floats, _decision: int) -> str:
        return "tokens {} to {}".format(*divmod(int(scores.argmax()), math.isqrt(scores.size)))

    return Decider("span agreement", "choice", outputs, arrange, show)


def _metrics(data: Labelled) -> Scores | None:
    if not (data.decider and data.tokenizer and data.pairs):
        return None
    truth, names = annotations.answers(data.labels, data.place), data.decider.outputs
    read = span_reader(data, _decode, _OUTPUTS, allow_no_answer=not all(truth))

    def predict(row: int, outputs: Tensors) -> str:
        are_chances = Evidence(data.info, {}, [outputs]).are_chances(names)
        answer = read(row, {name: as_logits(outputs[name], are_chances) for name in names})["answer"]
        return str(answer["text"]) if answer else ""

    by_name = {"f1": metrics.each(metrics.answer_f1), "exact_match": metrics.each(metrics.exact_match)}
    return Scores(truth, predict, by_name)


def _head(checkpoint: OpenCheckpoint, _options: HeadOptions) -> Head:
    neck, ends = checkpoint.family.per_token(checkpoint), checkpoint.classifier("span_head")
    if ends.width != len(_OUTPUTS):
        checkpoint.misfit = f"its classifier has {ends.width} outputs, not a start and an end"
    return {role: (*neck, ends, Channel(index)) for index, role in enumerate(_OUTPUTS)}


TASK = Task(
    head=_head,
    classes=("ForQuestionAnswering",),
    is_trained=True,
    outputs=_OUTPUTS,
    recognises=lambda shapes, _: "start_logits" in shapes,
    hub_tag="question-answering",
    precedence=40,
    by_token=True,
    asks_questions=True,
    decode=_decode,
    finds_spans=True,
    choices=("max_answer_length", "allow_no_answer"),
    show=lambda _, answer: span_lines(filter(None, [answer["answer"]])),
    decider=_decider,
    metrics=_metrics,
    label_columns=("answers", "answer"),
)
