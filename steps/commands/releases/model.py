"""A released model, and how the commands read its answers."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from engine import EngineError
from engine.commands import UsageError
from steps.answers.rows import rows_in
from steps.answers.settings import is_classifier, last_ops_of, problem_type, reading_of
from steps.artifacts import ModelInfo
from steps.measure.released import Released, released_info
from steps.tasks.parts.reading import Choices, Reading, Row
from steps.text.passage import PassageFinder

_BATCH = 16


@dataclass(frozen=True)
class ReleasedModel(Released):
    choices: Choices = field(default_factory=Choices)

    @cached_property
    def info(self) -> ModelInfo:
        read_as = problem_type(self.entry, self._last_ops)
        return released_info(self.entry).model_copy(update={"problem_type": read_as})

    @cached_property
    def reading(self) -> Reading:
        return replace(reading_of(self.entry, self._last_ops, lambda: self.tokenizer), choices=self.choices)

    @property
    def is_classifier(self) -> bool:
        return is_classifier(self.entry)

    def with_entry(self, **changes: Any) -> "ReleasedModel":
        return replace(self, entry=self.entry | changes)

    @cached_property
    def _last_ops(self) -> dict[str, str | None]:
        return last_ops_of(self.entry, lambda: self.release / f"{self.stem}.onnx")

    @cached_property
    def passages(self) -> PassageFinder:
        return PassageFinder(self.tokenizer)

    @property
    def batch_size(self) -> int:
        return 1 if isinstance(self.info.inputs[0].shape[0], int) or self.reading.hides_padding else _BATCH

    def rows(self, texts: list[str], pairs: list[str] | None) -> Iterator[Row]:
        size = self.batch_size
        for start in range(0, len(texts), size):
            firsts, seconds = texts[start : start + size], pairs and pairs[start : start + size]
            yield from rows_in(self.run_texts(firsts, seconds), firsts, seconds, self.reading)

    def _untrusted(self, message: str) -> EngineError:
        return UsageError(message, hint="If you trust where the release came from, give --trust-library.")
