"""Reads a model's outputs as a person wants them for its task."""

from dataclasses import replace

import numpy as np

from engine import Json
from steps.answers.rows import answer_of, in_length_order, ranking
from steps.commands.releases.model import ReleasedModel
from steps.model.rounded import restored
from steps.tasks import task_named
from steps.tasks.parts.reading import Row

MOST_COMPARED = 1000


def answers_to(model: ReleasedModel, texts: list[str], pairs: list[str] | None) -> list[Json]:
    return in_length_order(
        lambda *batch: (answer(model, row) for row in model.rows(*batch)), texts, pairs, model.batch_size
    )


def answer(model: ReleasedModel, row: Row) -> Json:
    if model.reading.by_token and row.ids is not None and row.passage is None:
        row = _placed(model, row, row.ids.tolist())
    return answer_of(row, model.reading, task_named(model.info.task).decode)


def _placed(model: ReleasedModel, row: Row, ids: list[int]) -> Row:
    """With passages, found by looking for the tokens in the text."""
    if (setup := model.info.text) and setup.stride is not None:
        found = model.passages.find_windows(row.text, row.pair, setup)
    else:
        found = [model.passages.that_gave(ids, row.text, row.pair).find(row.text, row.pair, len(ids))]
    first, *later = (replace(window, passage=each) for window, each in zip(row.windows, found, strict=True))
    is_cut = found[0].is_cut if row.truncated is None else row.truncated
    return replace(first, later=tuple(later), truncated=is_cut)


def ranked(answers: list[Json]) -> list[Json] | None:
    """The documents, if these are their scores for one query."""
    is_scored = 2 <= len(answers) <= MOST_COMPARED and answers[0].keys() >= {"score", "text_pair"}
    return ranking(answers) if is_scored and len({found["text"] for found in answers}) == 1 else None


def similarities(answers: list[Json], precision: str | None = None) -> list[list[float]] | None:
    """The cosine of every two embeddings, unless there are too many to list."""
    if not 2 <= len(answers) <= MOST_COMPARED or "embedding" not in answers[0]:
        return None
    vectors = restored(np.array([found["embedding"] for found in answers]), precision)
    vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-30)
    cosines: list[list[float]] = (vectors @ vectors.T).tolist()
    return cosines
