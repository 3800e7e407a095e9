"""Any number of spans of a passage, as UIE finds them: each token's chance of starting and of ending one."""

from collections.abc import Iterator

from engine import Json
from steps.checkpoint.family import OpenCheckpoint
from steps.model.encoder import Channel
from steps.model.tensor import Tensors
from steps.tasks.parts.decisions import Decider, Evidence, yes_or_no
from steps.tasks.parts.metrics import Floats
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


def _decider(evidence: Evidence) -> Decider | None:
    def show(scores: Floats, decision: int) -> str:
        is_end, token = divmod(decision, len(scores) // 2)
        return f"{'' if scores[decision].argmax() else 'no '}{'end' if is_end else 'start'} at token {token}"

    if not (outputs := evidence.outputs(*_OUTPUTS)):
        return None
    return Decider("span agreement", "yes_or_no", outputs, lambda *ends: yes_or_no(ends, True), show)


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
    decode=lambda _, row: {"spans": across_windows(row, _spans)},
    finds_spans=True,
    takes_schema=True,
    show=lambda _, answer: span_lines(answer["spans"]),
    decider=_decider,
)
