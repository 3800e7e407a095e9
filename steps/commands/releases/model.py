"""A released model, run on texts whether or not its tokenizer is inside."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import onnx_ir as ir

from engine import EngineError, Json
from steps.artifacts import ModelInfo, TextInput
from steps.commands.releases.library import checked_library
from steps.lift.signature.tables import origin
from steps.measure.compare import is_per_token
from steps.model.tensor import Tensors
from steps.onnx.files import load
from steps.onnx.session import RUNTIME_ERRORS, open_session, run_session
from steps.tasks import task_named
from steps.tasks.parts.decisions import as_logits
from steps.tasks.parts.reading import Row
from steps.text import tokenizer_for
from steps.text.chat import is_chat
from steps.text.feeds import token_feeds
from steps.text.passage import PassageFinder
from steps.text.source import SourceTokenizer

BATCH = 16
MULTI_LABEL = "multi_label_classification"
_KEEPS_VALUES = ("Identity", "Cast", "Squeeze", "Reshape", "Transpose")
_NEUTRAL = {"Mul": 1, "Add": 0}
_USUAL_MAX_LENGTH = 512
_TOKEN_ROLES = ("input_ids", "attention_mask", "token_type_ids")


@dataclass(frozen=True)
class ReleasedModel:
    release: Path
    stem: str
    entry: Json
    """Its entry in the manifest."""
    trusts_library: bool = False

    @cached_property
    def info(self) -> ModelInfo:
        """With the released signature in place of the core's."""
        entry, tokenizer = self.entry, self.entry["tokenizer"]
        return ModelInfo(
            step=entry["step"],
            **entry["signature"],
            **{key: entry[key] for key in ("task", "labels", "precision", "encoder")},
            problem_type=entry.get("problem_type") or (MULTI_LABEL if self._has_sigmoids else None),
            prompt=entry.get("prompt"),  # Older releases lack these two.
            output_precision=entry.get("output_precision"),
            text=tokenizer and TextInput(**tokenizer),
        )

    @property
    def is_classifier(self) -> bool:
        """It has several logits for a text, and `problem_type` says how they are read."""
        outputs = self.entry["signature"]["outputs"]
        has_several = any(
            spec.get("role") == "logits" and spec["shape"][1:] not in ([], [1]) for spec in outputs
        )
        return has_several and task_named(self.entry["task"]).has_problem_type

    def with_entry(self, **changes: Any) -> "ReleasedModel":
        return replace(self, entry=self.entry | changes)

    def with_logits(self, row: Row) -> Row:
        """Undoes a softmax or sigmoid that the graph ends in, as those who read the row apply their own."""
        outputs = dict(row.outputs)
        for role in self._last_ops.keys() & outputs.keys():
            chances = outputs[role].astype(np.float64)
            if self._last_ops[role] == "Softmax":
                outputs[role] = as_logits(chances, True)
            elif self._last_ops[role] == "Sigmoid" and self.info.problem_type == MULTI_LABEL:
                outputs[role] = as_logits(chances, True) - as_logits(1 - chances, True)
        return replace(row, outputs=outputs)

    @property
    def _has_sigmoids(self) -> bool:
        return self.is_classifier and "Sigmoid" in (self._last_ops["logits"], self.entry.get("activation"))

    @cached_property
    def _last_ops(self) -> dict[str, str | None]:
        """What makes each output of logits, by role. Programs and ONNX files often give chances instead."""
        outputs = self.entry["signature"]["outputs"]
        roles = {
            spec["name"]: spec["role"] for spec in outputs if (spec.get("role") or "").endswith("logits")
        }
        values = load(self.release / f"{self.stem}.onnx").graph.outputs if roles else ()
        return {roles[value.name]: _last_op(value) for value in values if value.name in roles}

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

    def rows(self, texts: list[str], pairs: list[str] | None) -> Iterator[Row]:
        size = 1 if isinstance(self.info.inputs[0].shape[0], int) or self._hides_padding else BATCH
        for start in range(0, len(texts), size):
            yield from self._batch(texts[start : start + size], pairs and pairs[start : start + size])

    @property
    def _hides_padding(self) -> bool:
        """Its outputs have a value for each token, and nothing says which of those are padding."""
        outputs = {spec.role or spec.name: len(spec.shape) for spec in self.info.outputs}
        per_token = any(is_per_token(role, rank) for role, rank in outputs.items())
        return bool(self.info.text) and per_token and "attention_mask" not in outputs

    def _batch(self, texts: list[str], pairs: list[str] | None) -> Iterator[Row]:
        if self.info.text:
            columns = {"text": texts, **({"text_pair": pairs} if pairs else {})}
            outputs = self.run({name: np.array(column, dtype=object) for name, column in columns.items()})
            tokens = {role: outputs.pop(role) for role in _TOKEN_ROLES if role in outputs}
            ids, mask = tokens.get("input_ids"), tokens.get("attention_mask")
        else:
            self._check_wording()
            limits = task_named(self.info.task).text_limits(self.info, self.tokenizer)
            limit = min(limits.values(), default=_USUAL_MAX_LENGTH)
            encoded = self.tokenizer.encode(texts, pairs, max_length=limit)
            if self.info.prompt:  # The caller has put it there.
                encoded = replace(self.tokenizer, prompt=self.info.prompt).without_prompt(encoded)
            outputs, ids, mask = self.run(token_feeds(self.info, encoded)), encoded.ids, encoded.mask
        for index, text in enumerate(texts):
            length = None if mask is None else int(mask[index].sum())
            own = {
                role: np.atleast_1d(values[index])[: length if is_per_token(role, values.ndim) else None]
                for role, values in outputs.items()
            }
            yield Row(
                text,
                pairs[index] if pairs else None,
                own,
                None if ids is None else ids[index].ravel()[:length],
            )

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


def _last_op(value: ir.Value) -> str | None:
    """Paddle ends a program by multiplying with 1 and adding 0."""
    node = origin(value, _KEEPS_VALUES).producer()
    if node and node.op_type in _NEUTRAL and (first := node.inputs[0]) and (second := node.inputs[1]):
        constant = ir.convenience.get_const_tensor(origin(second, _KEEPS_VALUES))
        if constant is not None and (constant.numpy() == _NEUTRAL[node.op_type]).all():
            return _last_op(first)
    return node.op_type if node else None
