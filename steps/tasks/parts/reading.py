"""What the tasks share in reading a model's outputs as a person wants them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Final, NamedTuple

import numpy as np
from numpy.typing import NDArray

from engine import Json
from steps.model.tensor import Tensors
from steps.text.passage import Passage

WIDTH = 100
MULTI_LABEL: Final = "multi_label_classification"
AGGREGATIONS = ("simple", "first", "max", "average")
LONGEST_ANSWER = 15


@dataclass(frozen=True)
class Row:
    """One input and what the model gave for its first window, without padding where the mask is known."""

    text: str
    pair: str | None
    outputs: Tensors
    """By role, or by name where it has none."""
    ids: NDArray[np.int64] | None
    passage: Passage | None = None
    """Its last text, if the task finds spans."""
    later: tuple["Row", ...] = ()
    """Its other windows."""
    truncated: bool | None = None
    """None if nothing tells."""

    @property
    def windows(self) -> tuple["Row", ...]:
        return self, *self.later


@dataclass(frozen=True)
class Choices:
    """What is up to whoever reads the outputs."""

    aggregation: str = "first"
    """Entities: `simple` tags tokens. The others tag words, by their `first` token, `max` or `average`."""
    max_answer_length: int = LONGEST_ANSWER
    """Questions: in tokens."""
    allow_no_answer: bool = False
    """Questions: give None where the model prefers no answer. It must have been trained to."""
    multi_label: bool = False
    """Labels: several can apply, though the model does not say so."""

    def __post_init__(self) -> None:
        if self.aggregation not in AGGREGATIONS:
            raise ValueError(f"aggregation must be one of {', '.join(AGGREGATIONS)}")
        if self.max_answer_length < 1:
            raise ValueError("max_answer_length must be 1 or more")


class Template(NamedTuple):
    """The tokens that the tokenizer puts around a row's texts."""

    ids: list[int]
    after_passage: int
    passage_type: int


@dataclass(frozen=True, kw_only=True)
class Reading:
    """All that is needed to read a model's outputs, as plain data."""

    roles: tuple[str, ...]
    """Of the outputs, in order."""
    needs: tuple[str, ...]
    by_token: bool
    finds_spans: bool
    choosable: tuple[str, ...]
    choices: Choices = Choices()
    labels: list[str] | None
    problem_type: str | None
    last_ops: dict[str, str | None]
    """The operator that makes each output of logits."""
    max_length: int | None
    stride: int | None
    hides_padding: bool
    """It has values for each token, and nothing says which of those are padding."""
    kernels: dict[str, str]
    """A compiled model's library, for each kind of machine."""
    template: Template | None
    continuing: str
    """For WordPiece, a bit for each token that goes on with a word, in hexadecimal."""
    words: list[str]
    """Each token's text, if the outputs are scores of tokens."""

    def label(self, index: int) -> str:
        return self.labels[index] if self.labels else f"LABEL_{index}"

    def word(self, index: int) -> str:
        """An embedding may have more rows than there are tokens."""
        return self.words[index] if index < len(self.words) else ""


Decode = Callable[[Reading, Row], Json]


def softmax(logits: NDArray[Any]) -> NDArray[np.float64]:
    exponentials = np.exp(logits.astype(np.float64) - logits.max(axis=-1, keepdims=True))
    return np.asarray(exponentials / exponentials.sum(axis=-1, keepdims=True))


def tensor_line(name: str, values: object) -> str:
    array = np.asarray(values)
    first = ", ".join(f"{value:.4f}" for value in array.ravel()[:4])
    return f"{name} {list(array.shape)}: {first}{', ...' * (array.size > 4)}"


def shortened(text: str, width: int = WIDTH) -> str:
    text = " ".join(text.split())
    return text if len(text) <= width else f"{text[: width - 3]}..."
