"""What the tasks share in reading a model's outputs as a person wants them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from engine import Json
from steps.artifacts import ModelInfo
from steps.model.tensor import Tensors
from steps.text.passage import Passage, PassageFinder
from steps.text.source import SourceTokenizer

WIDTH = 100


@dataclass(frozen=True)
class Row:
    """One input and what the model gave for it, without padding where the mask is known."""

    text: str
    pair: str | None
    outputs: Tensors
    """By role, or by name where it has none."""
    ids: NDArray[np.int64] | None


class Reader(Protocol):
    """The model that gave a row."""

    @property
    def info(self) -> ModelInfo: ...
    @property
    def tokenizer(self) -> SourceTokenizer: ...
    @property
    def passages(self) -> PassageFinder: ...


def in_passage(decode: Callable[[Reader, Row, Passage], Json]) -> Callable[[Reader, Row], Json]:
    """Gives `decode` the row's last text, and adds whether the model saw all of it."""

    def decoded(model: Reader, row: Row) -> Json:
        assert row.ids is not None
        finder = model.passages.that_gave(row.ids.tolist(), row.text, row.pair)
        passage = finder.find(row.text, row.pair, len(row.ids))
        return decode(model, row, passage) | {"truncated": passage.is_cut}

    return decoded


def label_of(info: ModelInfo, index: int) -> str:
    return info.labels[index] if info.labels else f"LABEL_{index}"


def softmax(logits: NDArray[Any]) -> NDArray[np.float64]:
    exponentials = np.exp(logits.astype(np.float64) - logits.max(axis=-1, keepdims=True))
    return np.asarray(exponentials / exponentials.sum(axis=-1, keepdims=True))


def span_lines(spans: Iterable[Json]) -> list[str]:
    def line(span: Json) -> str:
        label = f"{span['label']}: " if "label" in span else ""
        return f"{span['score']:.3f}  {label}{shortened(span['text'])}"

    return [*map(line, spans)] or ["(nothing found)"]


def tensor_line(name: str, values: object) -> str:
    array = np.asarray(values)
    first = ", ".join(f"{value:.4f}" for value in array.ravel()[:4])
    return f"{name} {list(array.shape)}: {first}{', ...' * (array.size > 4)}"


def shortened(text: str, width: int = WIDTH) -> str:
    text = " ".join(text.split())
    return text if len(text) <= width else f"{text[: width - 3]}..."
