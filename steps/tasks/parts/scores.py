"""How a task scores a model against the user's labels."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from steps.artifacts import ModelInfo, TensorSpec
from steps.model.rounded import restored
from steps.model.tensor import Tensors
from steps.tasks.parts import labels, metrics
from steps.tasks.parts.decisions import Decider
from steps.text.source import SourceTokenizer


@dataclass(frozen=True)
class Labelled:
    """The user's data, and the model that is to be scored on it."""

    info: ModelInfo
    decider: Decider | None
    tokenizer: SourceTokenizer | None
    labels: list[Any]
    place: Callable[[int], str]
    words: list[list[str]] | None
    """Of each row, if the rows are single texts."""
    unpaired: bool
    """Each label is of a pair. The rows are the first texts, then the second ones."""


class Score(NamedTuple):
    predict: Callable[[Tensors], Any]
    """What is kept of one row's outputs."""
    total: Callable[[list[Any]], float]
    """Of the predictions, in the order of the data."""


def similarity_metrics(data: Labelled) -> dict[str, Callable[[], Score]]:
    """How well the cosines of embeddings order scored pairs."""
    output = next((spec for spec in data.info.outputs if spec.role == "embedding"), data.info.outputs[0])

    def score() -> Score:
        truth = labels.scores(data.labels, data.place)
        return Score(
            lambda answer: row_vector(restored(answer[output.name], data.info.output_precision), output),
            lambda rows: metrics.spearman(truth, list(map(metrics.cosine, rows, rows[len(truth) :]))),
        )

    return {"spearman": score} if data.unpaired else {}


def row_vector(values: NDArray[Any], spec: TensorSpec) -> metrics.Floats:
    """An input's embedding: the mean over its tokens where it has one for each."""
    is_tokens = spec.role == "last_hidden_state" and values.ndim == 2 and len(values) > 0
    return np.asarray(values.mean(axis=0, dtype=np.float64) if is_tokens else values.ravel(), np.float64)
