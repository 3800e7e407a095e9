"""The one span of a passage that answers a question."""

import math

import numpy as np

from engine import Json
from steps.checkpoint.family import OpenCheckpoint
from steps.model.encoder import Channel
from steps.tasks.parts.decisions import Decider, Evidence, as_logits
from steps.tasks.parts.metrics import Floats
from steps.tasks.parts.reading import Reader, Row, in_passage, softmax, span_lines
from steps.tasks.parts.task import Head, HeadOptions, Task
from steps.text.passage import Passage

_OUTPUTS = ("start_logits", "end_logits")
_LONGEST_ANSWER = 30


def _possible(spans: Floats, otherwise: float) -> Floats:
    """`spans` has a row for each first token, and a column for each last one."""
    allowed = np.tri(len(spans), k=_LONGEST_ANSWER - 1) > np.tri(len(spans), k=-1)
    return np.where(allowed, spans, otherwise)


def _decode(_model: Reader, row: Row, passage: Passage) -> Json:
    if not passage.positions:
        return {"answer": None}
    starts, ends = (softmax(row.outputs[role][passage.positions]) for role in _OUTPUTS)
    scores = _possible(np.outer(starts, ends), 0)
    first, last = divmod(int(scores.argmax()), len(scores))
    return {"answer": passage.span(first, last) | {"score": float(scores.max())}}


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
    decode=in_passage(_decode),
    show=lambda _, answer: span_lines(filter(None, [answer["answer"]])),
    decider=_decider,
)
