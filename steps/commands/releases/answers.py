"""Reads a model's outputs as a person wants them for its task."""

import numpy as np

from engine import Json
from steps.commands.releases.model import ReleasedModel
from steps.model.rounded import restored
from steps.tasks import task_named
from steps.tasks.parts.reading import Row

MOST_COMPARED = 1000


def answer(model: ReleasedModel, row: Row) -> Json:
    found: Json = {"text": row.text, **({} if row.pair is None else {"text_pair": row.pair})}
    task = task_named(model.info.task)
    # A recipe can prune the outputs, or hide the tokens, that a task is read by.
    if task.decode and row.outputs.keys() >= set(task.outputs) and not (task.by_token and row.ids is None):
        return found | task.decode(model, model.with_logits(row))
    return found | {"outputs": {role: values.tolist() for role, values in row.outputs.items()}}


def similarities(answers: list[Json], precision: str | None = None) -> list[list[float]] | None:
    """The cosine of every two embeddings, unless there are too many to list."""
    if not 2 <= len(answers) <= MOST_COMPARED or "embedding" not in answers[0]:
        return None
    vectors = restored(np.array([found["embedding"] for found in answers]), precision)
    vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-30)
    cosines: list[list[float]] = (vectors @ vectors.T).tolist()
    return cosines
