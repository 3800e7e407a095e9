"""Reads a model's outputs as a person wants them for its task."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from engine import Json
from steps.releases.model import ReleasedModel, Row
from steps.releases.spans import span_of

TOP = 5
MOST_COMPARED = 1000
LONGEST_ANSWER = 30


def answer(model: ReleasedModel, row: Row) -> Json:
    found: Json = {"text": row.text, **({} if row.pair is None else {"text_pair": row.pair})}
    reader, roles, needs_tokens = _READERS.get(model.info.task or "", (_tensors, (), False))
    # A recipe can prune the outputs or hide the tokens that a task is read by.
    readable = row.outputs.keys() >= set(roles) and (row.ids is not None or not needs_tokens)
    return found | (reader if readable else _tensors)(model, row)


def similarities(answers: list[Json]) -> list[list[float]] | None:
    """The cosine of every two embeddings, unless there are too many to list."""
    if not 2 <= len(answers) <= MOST_COMPARED or "embedding" not in answers[0]:
        return None
    vectors = np.array([found["embedding"] for found in answers])
    vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-30)
    cosines: list[list[float]] = (vectors @ vectors.T).tolist()
    return cosines


def _tensors(_model: ReleasedModel, row: Row) -> Json:
    return {"outputs": {role: values.tolist() for role, values in row.outputs.items()}}


def _embedding(_model: ReleasedModel, row: Row) -> Json:
    return {"embedding": row.outputs["embedding"].tolist()}


def _classes(model: ReleasedModel, row: Row) -> Json:
    logits = row.outputs["logits"]
    if len(logits) == 1:
        return {"score": float(logits[0])}
    scores = _softmax(logits)
    return {
        "labels": [
            {"label": _label(model, index), "score": float(scores[index]), "logit": float(logits[index])}
            for index in np.argsort(-scores)
        ]
    }


def _entities(model: ReleasedModel, row: Row) -> Json:
    """Each word takes its first token's tag, and words of one type join until a B- or S- tag."""
    tokens, scores = _segment(model, row, "A"), _softmax(row.outputs["logits"])
    groups: list[tuple[str, list[int], list[float]]] = []
    for position in tokens:
        if groups and _continues_word(model, row, position):
            groups[-1][1].append(position)
            continue
        tag = _label(model, int(scores[position].argmax()))
        begins, kind = (tag[0] in "BSU", tag[2:]) if tag[1:2] in ("-", "_") else (False, tag)
        if begins or not groups or groups[-1][0] != kind:
            groups.append((kind, [], []))
        groups[-1][1].append(position)
        groups[-1][2].append(float(scores[position].max()))
    return {
        "entities": [
            {**_span(model, row, "A", span[0], span[-1]), "label": kind, "score": float(np.mean(votes))}
            for kind, span, votes in groups
            if kind != "O"
        ]
    }


def _extracted_answer(model: ReleasedModel, row: Row) -> Json:
    side = "A" if row.pair is None else "B"
    if not (context := _segment(model, row, side)):
        return {"answer": None}
    starts, ends = (_softmax(row.outputs[role][context]) for role in ("start_logits", "end_logits"))
    scores = np.tril(np.triu(np.outer(starts, ends)), LONGEST_ANSWER - 1)
    first, last = np.unravel_index(scores.argmax(), scores.shape)
    return {
        "answer": {**_span(model, row, side, context[first], context[last]), "score": float(scores.max())}
    }


def _extracted_spans(model: ReleasedModel, row: Row) -> Json:
    """Each end above one half, with the nearest such start before it."""
    side = "A" if row.pair is None else "B"
    starts, ends, spans, first = row.outputs["start_prob"], row.outputs["end_prob"], [], None
    for position in _segment(model, row, side):
        first = position if starts[position] > 0.5 else first
        if first is not None and ends[position] > 0.5:
            spans.append(
                {**_span(model, row, side, first, position), "score": float(starts[first] * ends[position])}
            )
            first = None
    return {"spans": spans}


def _masked_words(model: ReleasedModel, row: Row) -> Json:
    assert row.ids is not None
    compiled = model.tokenizer.compiled
    masks = {
        token["id"] for token in model.tokenizer.spec["added_tokens"] if "mask" in token["content"].lower()
    }
    guesses = []
    for position in np.flatnonzero(np.isin(row.ids, list(masks))):
        scores = _softmax(row.outputs["logits"][position])
        best = [int(index) for index in np.argsort(-scores)[:TOP]]
        words = [compiled.decode([index], skip_special_tokens=False).strip() for index in best]
        guesses.append(
            [{"token": word, "score": float(scores[i])} for word, i in zip(words, best, strict=True)]
        )
    return {"masks": guesses}


def _segment(model: ReleasedModel, row: Row, side: str) -> range:
    """The positions of the first ("A") or second ("B") text's tokens."""
    assert row.ids is not None
    template = model.tokenizer.template(row.pair is not None)
    room = len(row.ids) - sum(len(part.get("ids", ())) for part in template)
    lengths = {"A": room, "B": 0}
    if row.pair is not None:
        first, second = (
            len(model.tokenizer.compiled.encode(t, add_special_tokens=False)) for t in (row.text, row.pair)
        )
        lengths["A"] = min(first, max((room + (first > second)) // 2, room - second))
        lengths["B"] = room - lengths["A"]
    start = 0
    for part in template:
        if part.get("seq") == side:
            break
        start += lengths[part["seq"]] if "seq" in part else len(part["ids"])
    return range(start, start + max(0, lengths[side]))


def _span(model: ReleasedModel, row: Row, side: str, first: int, last: int) -> Json:
    assert row.ids is not None
    segment = _segment(model, row, side)
    text = row.text if side == "A" else row.pair or ""
    return span_of(
        text, row.ids[segment].tolist(), first - segment.start, last - segment.start, model.tokenizer
    )


def _continues_word(model: ReleasedModel, row: Row, position: int) -> bool:
    assert row.ids is not None
    token = model.tokenizer.compiled.id_to_token(int(row.ids[position])) or ""
    if model.tokenizer.spec["model"]["type"] == "WordPiece":
        return token.startswith("##")
    before = model.tokenizer.compiled.id_to_token(int(row.ids[position - 1])) or ""
    # Scripts that are written without spaces have no words to go by.
    return all(char.isalnum() and ord(char) < 0xE00 for char in before[-1:] + token[:1]) and token[0] != "Ġ"


def _label(model: ReleasedModel, index: int) -> str:
    return model.info.labels[index] if model.info.labels else f"LABEL_{index}"


def _softmax(logits: NDArray[Any]) -> NDArray[np.float64]:
    exponentials = np.exp(logits.astype(np.float64) - logits.max(axis=-1, keepdims=True))
    return np.asarray(exponentials / exponentials.sum(axis=-1, keepdims=True))


# For each task: its reader, the outputs that it needs, and whether it needs the tokens too.
_READERS: dict[str, tuple[Callable[[ReleasedModel, Row], Json], tuple[str, ...], bool]] = {
    "sentence-embedding": (_embedding, ("embedding",), False),
    "text-classification": (_classes, ("logits",), False),
    "token-classification": (_entities, ("logits",), True),
    "question-answering": (_extracted_answer, ("start_logits", "end_logits"), True),
    "information-extraction": (_extracted_spans, ("start_prob", "end_prob"), True),
    "fill-mask": (_masked_words, ("logits",), True),
}
