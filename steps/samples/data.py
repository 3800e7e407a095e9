"""The two forms that sample inputs take."""

from dataclasses import dataclass, field
from typing import Any

from engine import StepError
from steps.artifacts import ModelInfo
from steps.model.tensor import Tensors
from steps.tasks import task_named
from steps.tasks.parts.decisions import Decider
from steps.tasks.parts.scores import Labelled
from steps.text.source import SourceTokenizer


@dataclass(frozen=True)
class Texts:
    texts: list[str]
    pairs: list[str] | None = None
    """The second text of each row."""
    labels: list[Any] | None = None
    """As the file gives them: strings from a table, any value from JSON."""
    lines: list[int] = field(default_factory=list)
    """Where each row is in its file."""
    words: list[list[str]] | None = None
    """The words of each text, where the file gives it as a list of them."""
    unpaired: bool = False
    """The file's pairs are for comparing embeddings: `texts` has the first texts, then the second ones."""
    reading: str = ""
    """Which columns were used, to tell the user."""
    doubt: StepError | None = None
    """Why there are no `labels`, though the file may hold some. It is for whoever scores to raise."""
    unit: str = "line"
    """What `lines` counts."""
    kinds: list[str] | None = None
    """The type of entity or relation that each row asks for, if its prompt was made for the file."""

    def place(self, row: int) -> str:
        return f"{self.unit} {self.lines[row]}" if self.lines else f"row {row}"

    def labelled(
        self, info: ModelInfo, decider: Decider | None, tokenizer: SourceTokenizer | None
    ) -> Labelled:
        assert self.labels is not None
        rows = self.texts, self.pairs, self.words, self.unpaired, self.kinds
        return Labelled(info, decider, tokenizer, self.labels, self.place, *rows)


@dataclass(frozen=True)
class Arrays:
    feeds: Tensors
    """An array for each input of a model's core, with a row for each example."""
    labels: list[Any] | None = None


def takes_pairs(info: ModelInfo) -> bool:
    """Whether a row is two texts. Until a tokenizer is attached, only the task can tell."""
    if info.text:
        return info.text.pairs
    task = task_named(info.task)
    return task.asks_questions or task.takes_pairs(info)
