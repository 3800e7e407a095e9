"""A model in a release folder, run on texts whether or not its tokenizer is inside."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from engine import EngineError, Json
from steps.artifacts import ModelInfo, TextInput
from steps.kernels.trust import is_own
from steps.model.tensor import Tensors
from steps.onnx.session import RUNTIME_ERRORS, open_session, run_session
from steps.samples.batches import USUAL_MAX_LENGTH
from steps.targets import TARGETS, library_name, this_machine
from steps.tasks import task_named
from steps.text import tokenizer_for
from steps.text.chat import is_chat
from steps.text.feeds import token_feeds
from steps.text.source import SourceTokenizer


def released_info(entry: Json) -> ModelInfo:
    """With the released signature in place of the core's."""
    return ModelInfo(
        step=entry["step"],
        **entry["signature"],
        **{key: entry[key] for key in ("task", "labels", "precision", "encoder")},
        prompt=entry.get("prompt"),  # Older releases lack these two.
        output_precision=entry.get("output_precision"),
        text=entry["tokenizer"] and TextInput(**entry["tokenizer"]),
    )


@dataclass(frozen=True)
class Released:
    release: Path
    """Its files have been held to their digests."""
    stem: str
    entry: Json
    """Its entry in the manifest."""
    trusts_library: bool = False
    threads: int = 0

    @cached_property
    def info(self) -> ModelInfo:
        return released_info(self.entry)

    @property
    def takes_text(self) -> bool:
        return bool(self.info.text) or (self.release / f"{self.stem}.tokenizer").is_dir()

    @cached_property
    def tokenizer(self) -> SourceTokenizer:
        return tokenizer_for(self.release / f"{self.stem}.tokenizer", self.info.text)

    def run(self, feeds: Tensors) -> Tensors:
        """Gives the outputs by role."""
        try:
            outputs = run_session(self._session, feeds)
        except RUNTIME_ERRORS as error:
            hint = "Check that this machine has the packages under `runtime` in the manifest."
            raise EngineError(f"onnxruntime cannot run {self.stem}.onnx: {error}", hint=hint) from None
        return {spec.role or spec.name: outputs[spec.name] for spec in self.info.outputs}

    def run_texts(self, texts: list[str], pairs: list[str] | None, prompt: str = "") -> Tensors:
        """`prompt` is put before each of `texts`. Tokens that are made here are given as outputs too."""
        texts = [prompt + text for text in texts]
        if self.info.text:
            columns = {"text": texts, **({"text_pair": pairs} if pairs else {})}
            return self.run({name: np.array(column, dtype=object) for name, column in columns.items()})
        self._check_wording()
        limits = task_named(self.info.task).text_limits(self.info, self.tokenizer)
        limit = min(limits.values(), default=USUAL_MAX_LENGTH)
        encoded = self.tokenizer.encode(texts, pairs, max_length=limit)
        if leading := prompt or self.info.prompt:  # The caller has put the second there.
            encoded = replace(self.tokenizer, prompt=leading).without_prompt(encoded)
        tokens = {"input_ids": encoded.ids, "attention_mask": encoded.mask}
        return self.run(token_feeds(self.info, encoded)) | tokens

    def checked_library(self) -> Path | None:
        """A compiled model's. It is code, so it must be ours or be trusted."""
        if not (kernels := self.entry["runtime"].get("kernels")):
            return None
        files, here = self.entry["files"], this_machine()
        target = next((each for each in TARGETS if each == here and library_name(each) in files), None)
        if target is None:
            raise EngineError(
                f"{self.release} is compiled for {' and '.join(kernels['libraries'])}, and this is {here}",
                hint="Run it there, add this machine to compile's `targets`, or release the model from "
                "quantize.",
            )
        library = self.release / library_name(target)
        if not (self.trusts_library or is_own(target, files[library_name(target)])):
            message = f"{library} is native code that this installation did not build, so it was not run"
            raise self._untrusted(message)
        return library

    def _untrusted(self, message: str) -> EngineError:
        return EngineError(
            message, hint="If you trust where the release came from, set `trust_library: true`."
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
        return open_session(
            self.release / f"{self.stem}.onnx",
            extensions="onnxruntime-extensions" in self.entry["runtime"]["packages"],
            library=self.checked_library(),
            threads=self.threads,
        )
