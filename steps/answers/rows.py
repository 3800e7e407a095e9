"""Divides a batch's outputs among its texts, and has each text's read."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from engine import Json
from steps.measure.compare import is_per_token
from steps.model.tensor import Array, Tensors
from steps.tasks.parts.decisions import as_logits
from steps.tasks.parts.reading import MULTI_LABEL, Decode, Reading, Row
from steps.text.passage import Passage

T = TypeVar("T")
TOKENIZERS_OUTPUTS = ("input_ids", "attention_mask", "token_type_ids", "offsets", "text_index", "truncated")
_CHARACTERS_PER_BATCH = 8192


def in_length_order(
    work: Callable[[list[str], list[str] | None], Iterable[T]],
    texts: Sequence[str],
    pairs: Sequence[str] | None,
    batch_size: int,
) -> list[T]:
    """The results of `work` in the order of `texts`. It is given batches of like length, as padding costs."""
    lengths = [len(text) + (len(pairs[index]) if pairs else 0) for index, text in enumerate(texts)]
    order = sorted(range(len(texts)), key=lambda index: -lengths[index])
    results: dict[int, T] = {}
    while len(results) < len(order):
        fitting = _CHARACTERS_PER_BATCH // max(lengths[order[len(results)]], 1)
        batch = order[len(results) : len(results) + max(min(batch_size, fitting), 1)]
        found = work([texts[index] for index in batch], [pairs[index] for index in batch] if pairs else None)
        results.update(zip(batch, found, strict=True))
    return [results[index] for index in range(len(texts))]


def rows_in(outputs: Tensors, texts: list[str], pairs: list[str] | None, reading: Reading) -> Iterator[Row]:
    """`outputs` are by role, and hold the token tensors if those are known."""
    owners = outputs.get("text_index", np.arange(len(texts)))
    for index, text in enumerate(texts):
        first, *later = (
            _window(outputs, at, text, pairs[index] if pairs else None, reading)
            for at in np.flatnonzero(owners == index).tolist()
        )
        is_cut = bool(outputs["truncated"][index]) if "truncated" in outputs else None
        if is_cut is None and first.passage:
            is_cut = first.passage.is_cut
        yield replace(first, later=tuple(later), truncated=is_cut)


def answer_of(row: Row, reading: Reading, decode: Decode | None) -> Json:
    found: Json = {"text": row.text, **({} if row.pair is None else {"text_pair": row.pair})}
    # A recipe can prune the outputs, or hide the tokens, that a task is read by.
    is_readable = row.outputs.keys() >= set(reading.needs) and not (reading.by_token and row.ids is None)
    if decode is None or not is_readable or (reading.finds_spans and row.passage is None):
        found |= _of_each_window(row, reading, _as_they_are)
    elif reading.finds_spans:
        found |= decode(reading, with_logits(row, reading))
    else:
        found |= _of_each_window(with_logits(row, reading), reading, decode)
    return found if row.truncated is None else found | {"truncated": row.truncated}


def ranking(answers: Sequence[Json]) -> list[Json]:
    """The second texts of scored pairs, the best first."""
    order = sorted(range(len(answers)), key=lambda index: -answers[index]["score"])
    return [{"index": at, "score": answers[at]["score"], "text": answers[at]["text_pair"]} for at in order]


def with_logits(row: Row, reading: Reading) -> Row:
    """Undoes a softmax or sigmoid that the graph ends in, as those who read the row apply their own."""
    outputs = dict(row.outputs)
    for role in reading.last_ops.keys() & outputs.keys():
        chances = outputs[role].astype(np.float64)
        if reading.last_ops[role] == "Softmax":
            outputs[role] = as_logits(chances, True)
        elif reading.last_ops[role] == "Sigmoid" and reading.problem_type == MULTI_LABEL:
            outputs[role] = as_logits(chances, True) - as_logits(1 - chances, True)
    return replace(row, outputs=outputs, later=tuple(with_logits(each, reading) for each in row.later))


def _as_they_are(_reading: Reading, row: Row) -> Json:
    return {"outputs": {role: values.tolist() for role, values in row.outputs.items()}}


def _of_each_window(row: Row, reading: Reading, decode: Decode) -> Json:
    """A text is as relevant as its best window. Other answers cannot be merged without knowing their use."""
    if reading.stride is None:
        return decode(reading, row)
    found = [decode(reading, window) for window in row.windows]
    best = {"score": max(each["score"] for each in found)} if "score" in found[0] else {}
    return best | {"windows": found}


def _window(outputs: Tensors, at: int, text: str, pair: str | None, reading: Reading) -> Row:
    real = outputs["attention_mask"][at].ravel() != 0 if "attention_mask" in outputs else None
    if real is not None and "token_mask" in outputs:  # A query's expansion counts, though none attends to it.
        real |= outputs["token_mask"][at][: len(real)]

    def unpadded(values: Array) -> Array:
        return values if real is None else values[: len(real)][real[: len(values)]]

    own = {
        role: unpadded(values[at]) if is_per_token(role, values.ndim) else np.atleast_1d(values[at])
        for role, values in outputs.items()
        if role not in TOKENIZERS_OUTPUTS
    }
    if "input_ids" not in outputs:
        return Row(text, pair, own, None)
    ids, passage = unpadded(outputs["input_ids"][at].ravel()), None
    if reading.finds_spans and "offsets" in outputs:
        types = unpadded(outputs["token_type_ids"][at]) if "token_type_ids" in outputs else None
        passage = _passage(
            text if pair is None else pair, ids, types, unpadded(outputs["offsets"][at]), reading
        )
    return Row(text, pair, own, ids, passage)


def _passage(text: str, ids: Array, types: Array | None, offsets: Array, reading: Reading) -> Passage:
    """The last text's tokens are told by the template's tokens that follow them, and by their type."""
    assert reading.template
    is_placed = offsets[:, 1] > 0
    is_template = ~is_placed & np.isin(ids, reading.template.ids)
    is_own = is_placed & (is_template[::-1].cumsum()[::-1] == reading.template.after_passage)
    if types is not None:
        is_own &= types == reading.template.passage_type
    positions = np.flatnonzero(is_own)
    starts, ends = offsets[positions].T.tolist()
    unseen = text[: min(starts, default=0)] + text[max(ends, default=0) :]
    is_cut = reading.stride is None and len(ids) == reading.max_length and bool(unseen.strip())
    continues = None
    if reading.continuing:
        continues = np.unpackbits(np.frombuffer(bytes.fromhex(reading.continuing), np.uint8))[ids[positions]]
    return Passage.placed(text, positions.tolist(), list(map(range, starts, ends)), continues, is_cut)
