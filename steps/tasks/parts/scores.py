"""How a task scores a model against the user's labels."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from engine import Json
from steps.artifacts import ModelInfo, TensorSpec
from steps.model.rounded import restored
from steps.model.tensor import Tensors
from steps.tasks.parts import labels, metrics
from steps.tasks.parts.decisions import Decider
from steps.tasks.parts.metrics import Item, Metric
from steps.tasks.parts.reading import Choices, Decode, Reading, Row
from steps.text.passage import PassageFinder
from steps.text.source import SourceTokenizer


@dataclass(frozen=True)
class Labelled:
    """The user's data, and the model that is to be scored on it."""

    info: ModelInfo
    decider: Decider | None
    tokenizer: SourceTokenizer | None
    labels: list[Any]
    place: Callable[[int], str]
    texts: Sequence[str] = ()
    pairs: Sequence[str] | None = None
    words: list[list[str]] | None = None
    """Of each text, where the file lists them."""
    unpaired: bool = False
    """Each label is of a pair. The rows are the first texts, then the second ones."""
    kinds: list[str] | None = None
    """The type of entity or relation that each row's prompt asks for, if it was made for the file."""


@dataclass(frozen=True)
class Scores:
    truth: Sequence[Any]
    """Of each example."""
    predict: Callable[[int, Tensors], Any]
    """From a row's number and its outputs."""
    metrics: dict[str, Metric]
    """The default first. They take the truth, and the predictions in the order of the data."""
    items: Callable[[Any], Iterable[Item]] | None = None
    """What a truth or a prediction holds, if that is of classes."""


def of_numbers(data: Labelled, number: Callable[[Tensors], float]) -> Scores:
    truth = labels.scores(data.labels, data.place)
    return Scores(truth, lambda _, outputs: number(outputs), {"spearman": metrics.SPEARMAN})


def similarity_metrics(data: Labelled) -> Scores | None:
    """How well the cosines of embeddings order scored pairs."""
    if not data.unpaired:
        return None
    output = next((spec for spec in data.info.outputs if spec.role == "embedding"), data.info.outputs[0])

    def tally(truth: Sequence[float], vectors: Sequence[metrics.Floats]) -> metrics.Rows:
        return metrics.SPEARMAN.tally(truth, list(map(metrics.cosine, vectors, vectors[len(truth) :])))

    return Scores(
        labels.scores(data.labels, data.place),
        lambda _, answer: row_vector(restored(answer[output.name], data.info.output_precision), output),
        {"spearman": Metric(tally, metrics.SPEARMAN.total)},
    )


def span_reader(
    data: Labelled, decode: Decode, roles: tuple[str, ...], **choices: Any
) -> Callable[[int, Tensors], Json]:
    """Reads a row's first window as `engine infer` does. `roles` are those of the decider's outputs."""
    assert data.tokenizer
    assert data.decider
    finder, names, setup = PassageFinder(data.tokenizer), data.decider.outputs, data.info.text
    reading = Reading(
        roles=roles,
        needs=roles,
        by_token=True,
        finds_spans=True,
        choosable=tuple(choices),
        choices=Choices(**choices),
        labels=data.info.labels,
        problem_type=None,
        last_ops={},
        max_length=None,
        stride=None,
        hides_padding=False,
        kernels={},
        template=None,
        continuing="",
        words=[],
    )

    def read(row: int, outputs: Tensors) -> Json:
        text, pair = data.texts[row], data.pairs[row] if data.pairs else None
        own = {role: outputs[name] for role, name in zip(roles, names, strict=True)}
        if setup and setup.stride is not None:
            passage = finder.find_windows(text, pair, setup)[0]
        else:
            passage = finder.find(text, pair, len(own[roles[0]]))
        return decode(reading, Row(text, pair, own, None, passage))

    return read


def row_vector(values: NDArray[Any], spec: TensorSpec) -> metrics.Floats:
    """An input's embedding: the mean over its tokens where it has one for each."""
    is_tokens = spec.role == "last_hidden_state" and values.ndim == 2 and len(values) > 0
    return np.asarray(values.mean(axis=0, dtype=np.float64) if is_tokens else values.ravel(), np.float64)
