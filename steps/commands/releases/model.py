"""A released model, run on texts whether or not its tokenizer is inside."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from engine import EngineError, Json
from steps.answers.rows import rows_in
from steps.answers.settings import is_classifier, last_ops_of, problem_type, reading_of
from steps.artifacts import ModelInfo, TextInput
from steps.commands.releases.library import checked_library
from steps.model.tensor import Tensors
from steps.onnx.session import RUNTIME_ERRORS, open_session, run_session
from steps.tasks import task_named
from steps.tasks.parts.reading import Choices, Reading, Row
from steps.text import tokenizer_for
from steps.text.chat import is_chat
from steps.text.feeds import token_feeds
from steps.text.passage import PassageFinder
from steps.text.source import SourceTokenizer

_BATCH = 16
_USUAL_MAX_LENGTH = 512


@dataclass(frozen=True)
class ReleasedModel:
    release: Path
    stem: str
    entry: Json
    """Its entry in the manifest."""
    trusts_library: bool = False
    choices: Choices = field(default_factory=Choices)

    @cached_property
    def info(self) -> ModelInfo:
        """With the released signature in place of the core's."""
        entry, tokenizer = self.entry, self.entry["tokenizer"]
        return ModelInfo(
            step=entry["step"],
            **entry["signature"],
            **{key: entry[key] for key in ("task", "labels", "precision", "encoder")},
            problem_type=problem_type(entry, self._last_ops),
            prompt=entry.get("prompt"),  # Older releases lack these two.
            output_precision=entry.get("output_precision"),
            text=tokenizer and TextInput(**tokenizer),
        )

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

    @property
    def takes_text(self) -> bool:
        return bool(self.info.text) or (self.release / f"{self.stem}.tokenizer").is_dir()

    @cached_property
    def tokenizer(self) -> SourceTokenizer:
        folder = self.release / f"{self.stem}.tokenizer"
        return tokenizer_for(folder, self.info.text)

    @cached_property
    def passages(self) -> PassageFinder:
        return PassageFinder(self.tokenizer)

    def run(self, feeds: Tensors) -> Tensors:
        try:
            outputs = run_session(self._session, feeds)
        except RUNTIME_ERRORS as error:
            hint = "Check that this machine has the packages under `runtime` in the manifest."
            raise EngineError(f"onnxruntime cannot run {self.stem}.onnx: {error}", hint=hint) from None
        return {spec.role or spec.name: outputs[spec.name] for spec in self.info.outputs}

    @property
    def batch_size(self) -> int:
        return 1 if isinstance(self.info.inputs[0].shape[0], int) or self.reading.hides_padding else _BATCH

    def rows(self, texts: list[str], pairs: list[str] | None) -> Iterator[Row]:
        size = self.batch_size
        for start in range(0, len(texts), size):
            yield from self._batch(texts[start : start + size], pairs and pairs[start : start + size])

    def _batch(self, texts: list[str], pairs: list[str] | None) -> Iterator[Row]:
        if self.info.text:
            columns = {"text": texts, **({"text_pair": pairs} if pairs else {})}
            outputs = self.run({name: np.array(column, dtype=object) for name, column in columns.items()})
        else:
            self._check_wording()
            limits = task_named(self.info.task).text_limits(self.info, self.tokenizer)
            limit = min(limits.values(), default=_USUAL_MAX_LENGTH)
            encoded = self.tokenizer.encode(texts, pairs, max_length=limit)
            if self.info.prompt:  # The caller has put it there.
                encoded = replace(self.tokenizer, prompt=self.info.prompt).without_prompt(encoded)
            tokens = {"input_ids": encoded.ids, "attention_mask": encoded.mask}
            outputs = self.run(token_feeds(self.info, encoded)) | tokens
        return rows_in(outputs, texts, pairs, self.reading)

    def _check_wording(self) -> None:
        is_reranker = task_named(self.info.task).always_pairs
        has_sides = any(spec.role == "token_mask" for spec in self.info.outputs)
        if has_sides or is_chat(self.release / f"{self.stem}.tokenizer", is_reranker=is_reranker):
            raise EngineError(
                f"{self.stem}.onnx takes token ids, and its texts need more than tokenizing",
                hint="Add attach_tokenizer to its recipe.",
            )

    @cached_property
    def _session(self) -> Any:
        extensions = "onnxruntime-extensions" in self.entry["runtime"]["packages"]
        library = checked_library(self.release, self.entry, self.trusts_library)
        return open_session(self.release / f"{self.stem}.onnx", extensions=extensions, library=library)
