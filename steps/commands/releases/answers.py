"""Reads a model's outputs as a person wants them for its task."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from engine import Json
from steps.commands.releases.model import ReleasedModel, Row
from steps.commands.releases.passage import Passage
from steps.tasks._tags import entities
from steps.text.sentencepiece import WORD_START

TOP = 5
MOST_COMPARED = 1000
LONGEST_ANSWER = 30


def answer(model: ReleasedModel, row: Row) -> Json:
    found: Json = {"text": row.text, **({} if row.pair is None else {"text_pair": row.pair})}
    task = model.info.task or ""
    # A recipe can prune the outputs, or hide the tokens, that a task is read by.
    if task in _READERS and row.outputs.keys() >= _READERS[task][1]:
        return found | _READERS[task][0](model, row)
    if task in _TOKEN_READERS and row.outputs.keys() >= _TOKEN_READERS[task][1] and row.ids is not None:
        passage = model.passages.find(row.text, row.pair, len(row.ids))
        return found | _TOKEN_READERS[task][0](model, row, passage) | {"truncated": passage.is_cut}
    return found | {"outputs": {role: values.tolist() for role, values in row.outputs.items()}}


def similarities(answers: list[Json]) -> list[list[float]] | None:
    """The cosine of every two embeddings, unless there are too many to list."""
    if not 2 <= len(answers) <= MOST_COMPARED or "embedding" not in answers[0]:
        return None
    vectors = np.array([found["embedding"] for found in answers])
    vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-30)
    cosines: list[list[float]] = (vectors @ vectors.T).tolist()
    return cosines


def _embedding(_model: ReleasedModel, row: Row) -> Json:
    return {"embedding": row.outputs["embedding"].tolist()}


def _classes(model: ReleasedModel, row: Row) -> Json:
    """Labels, the likeliest first. A regression's values stay in their order, as they are not rivals."""
    logits, problem = row.outputs["logits"], model.info.problem_type
    if len(logits) == 1 and problem != "multi_label_classification":
        return {"score": float(logits[0])}
    if problem == "regression":
        scores, order = logits, np.arange(len(logits))
    else:
        scores = _sigmoid(logits) if problem == "multi_label_classification" else _softmax(logits)
        order = np.argsort(-logits, kind="stable")
    return {
        "labels": [
            {"label": _label(model, index), "score": float(scores[index]), "logit": float(logits[index])}
            for index in order.tolist()
        ]
    }


def _entities(model: ReleasedModel, row: Row, passage: Passage) -> Json:
    """Each word takes its first token's tag."""
    words = passage.words()
    scores = _softmax(row.outputs["logits"][[passage.positions[word[0]] for word in words]])
    found = [
        passage.span(words[first][0], words[last][-1])
        | {"label": kind, "score": float(scores[first : last + 1].max(axis=1).mean())}
        for first, last, kind in entities([_label(model, index) for index in scores.argmax(axis=1)])
    ]
    return {"entities": [entity for entity in found if entity["text"]]}


def _extracted_answer(_model: ReleasedModel, row: Row, passage: Passage) -> Json:
    if not passage.positions:
        return {"answer": None}
    starts, ends = (_softmax(row.outputs[role][passage.positions]) for role in ("start_logits", "end_logits"))
    scores = np.tril(np.triu(np.outer(starts, ends)), LONGEST_ANSWER - 1)
    first, last = map(int, np.unravel_index(scores.argmax(), scores.shape))
    return {"answer": passage.span(first, last) | {"score": float(scores.max())}}


def _extracted_spans(_model: ReleasedModel, row: Row, passage: Passage) -> Json:
    """Each end above one half, with the nearest such start before it."""
    starts, ends = (row.outputs[role][passage.positions] for role in ("start_prob", "end_prob"))
    spans, first = [], None
    for number, (start, end) in enumerate(zip(starts, ends, strict=True)):
        if start > 0.5:
            first = number
        if first is not None and end > 0.5:
            spans.append(passage.span(first, number) | {"score": float(starts[first] * end)})
            first = None
    return {"spans": spans}


def _masked_words(model: ReleasedModel, row: Row, _passage: Passage) -> Json:
    assert row.ids is not None
    guesses = []
    for position in np.flatnonzero(row.ids == (model.mask_token or {}).get("id")):
        scores = _softmax(row.outputs["logits"][position])
        best = np.argsort(-scores)[:TOP].tolist()
        guesses.append([{"token": _token(model, index), "score": float(scores[index])} for index in best])
    return {"masks": guesses}


def _token(model: ReleasedModel, index: int) -> str:
    token = model.tokenizer.compiled.decode([index], skip_special_tokens=False)
    return token.replace(WORD_START, " ").strip()


def _label(model: ReleasedModel, index: int) -> str:
    return model.info.labels[index] if model.info.labels else f"LABEL_{index}"


def _softmax(logits: NDArray[Any]) -> NDArray[np.float64]:
    exponentials = np.exp(logits.astype(np.float64) - logits.max(axis=-1, keepdims=True))
    return np.asarray(exponentials / exponentials.sum(axis=-1, keepdims=True))


def _sigmoid(logits: NDArray[Any]) -> NDArray[np.float64]:
    return np.asarray(np.exp(-np.logaddexp(0, -logits.astype(np.float64))))


# For each task: its reader, and the outputs that it needs.
_READERS: dict[str, tuple[Callable[[ReleasedModel, Row], Json], set[str]]] = {
    "sentence-embedding": (_embedding, {"embedding"}),
    "text-classification": (_classes, {"logits"}),
}
# These need the row's tokens too.
_TOKEN_READERS: dict[str, tuple[Callable[[ReleasedModel, Row, Passage], Json], set[str]]] = {
    "token-classification": (_entities, {"logits"}),
    "question-answering": (_extracted_answer, {"start_logits", "end_logits"}),
    "information-extraction": (_extracted_spans, {"start_prob", "end_prob"}),
    "fill-mask": (_masked_words, {"logits"}),
}
