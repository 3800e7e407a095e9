"""Any number of spans of a passage, as UIE finds them: each token's chance of starting and of ending one."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from engine import Json
from steps.checkpoint.family import OpenCheckpoint
from steps.model.encoder import Channel
from steps.model.tensor import Tensors
from steps.tasks.parts import annotations, metrics
from steps.tasks.parts.decisions import Decider, Evidence, yes_or_no
from steps.tasks.parts.metrics import Floats
from steps.tasks.parts.reading import Reading, Row
from steps.tasks.parts.scores import Labelled, Scores, span_reader
from steps.tasks.parts.spans import across_windows, span_lines
from steps.tasks.parts.task import Head, HeadOptions, Task
from steps.text.passage import Passage

_OUTPUTS = ("start_prob", "end_prob")


def _spans(outputs: Tensors, passage: Passage) -> Iterator[Json]:
    """Each end above one half, with the nearest such start before it."""
    starts, ends = (outputs[role][passage.positions] for role in _OUTPUTS)
    first = None
    for number, (start, end) in enumerate(zip(starts, ends, strict=True)):
        if start > 0.5:
            first = number
        if first is not None and end > 0.5:
            yield passage.span(first, number) | {"score": float(starts[first] * end)}
            first = None


def _decode(_model: Reading, row: Row) -> Json:
    return {"spans": across_windows(row, _spans)}


def _decider(evidence: Evidence) -> Decider | None:
    def show(scores: Floats, decision: int) -> str:
        is_end, token = divmod(decision, len(scores) // 2)
        return f"{'' if scores[decision].argmax() else 'no '}{'end' if is_end else 'start'} at token {token}"

    if not (outputs := evidence.outputs(*_OUTPUTS)):
        return None
    return Decider("span agreement", "yes_or_no", outputs, lambda *ends: yes_or_no(ends, True), show)


def _metrics(data: Labelled) -> Scores | None:
    """Each label lists the spans that its row's prompt asks for."""
    if not (data.decider and data.tokenizer and data.pairs):
        return None
    read, f1 = span_reader(data, _decode, _OUTPUTS), metrics.micro_f1(set)
    given = annotations.spans(data.labels, data.pairs, data.place)
    kinds = data.kinds or data.texts

    def tally(truth: Sequence[Any], predicted: Sequence[Any]) -> metrics.Rows:
        """The prompts about one text are one example, as their mistakes go together."""
        texts = np.unique([data.place(row) for row in range(len(truth))], return_inverse=True)[1]
        rows = np.zeros((texts.max() + 1, 2), np.int64)
        np.add.at(rows, texts, f1.tally(truth, predicted))
        return rows

    return Scores(
        [[(ends, kind) for ends, _ in spans] for spans, kind in zip(given, kinds, strict=True)],
        lambda row, outputs: [(annotations.ends(each), kinds[row]) for each in read(row, outputs)["spans"]],
        {"entity_f1": metrics.Metric(tally, f1.total)},
        set,
    )


def _head(checkpoint: OpenCheckpoint, _options: HeadOptions) -> Head:
    ends = checkpoint.linear("start_head"), checkpoint.linear("end_head")
    return {role: (linear, Channel(0), "sigmoid") for role, linear in zip(_OUTPUTS, ends, strict=True)}


TASK = Task(
    head=_head,
    classes=("UIE", "UIEM"),
    is_trained=True,
    outputs=_OUTPUTS,
    recognises=lambda shapes, _: "start_prob" in shapes,
    precedence=30,
    by_token=True,
    asks_questions=True,
    decode=_decode,
    finds_spans=True,
    takes_schema=True,
    show=lambda _, answer: span_lines(answer["spans"]),
    decider=_decider,
    metrics=_metrics,
    label_columns=annotations.SPAN_COLUMNS,
)
