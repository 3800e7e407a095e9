"""Turns rows of texts or arrays into the batches that a model's core takes."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steps.artifacts import ModelInfo, OnnxModel, TensorSpec, TextInput
from steps.model.tensor import Tensors
from steps.samples.data import Texts
from steps.tasks import task_named
from steps.text import tokenizer_for
from steps.text.feeds import ROLES, fixed_length, role_of, token_feeds
from steps.text.files import has_tokenizer
from steps.text.source import SourceTokenizer, Tokens
from steps.text.windows import first_windows, rows_of

# Bounds memory: logits over a vocabulary take up to a megabyte for each token.
TOKENS_PER_BATCH = 512
USUAL_MAX_LENGTH = 512
"""For a model that does not say how many tokens it takes."""


@dataclass(frozen=True, eq=False)
class Batch:
    feeds: Tensors
    """For a model without a tokenizer."""
    mask: NDArray[np.bool_] | None
    """The positions of `[batch, sequence]` that count. Padding never does. None if there is no padding."""
    rows: list[int] = field(default_factory=list)
    """Which inputs these are. The feeds have more rows where a fixed batch axis had to be filled."""
    texts: dict[str, list[str]] = field(default_factory=dict)
    """For a model with a tokenizer."""

    @cached_property
    def size(self) -> int:
        return row_count(self.feeds)

    @cached_property
    def shape(self) -> str:
        return "×".join(map(str, next((feed.shape for feed in self.feeds.values()), ())))

    @cached_property
    def digest(self) -> str:
        digest = hashlib.sha256(repr((len(self.rows), self.texts)).encode())
        for name, array in [*self.feeds.items(), ("", np.asarray(self.mask, bool))]:
            digest.update(repr((name, array.dtype, array.shape)).encode() + array.tobytes())
        return digest.hexdigest()

    def real_rows(self, array: NDArray[Any]) -> NDArray[Any]:
        """A tensor as rows along its last axis, without those of padding."""
        if self.mask is not None and array.ndim > 1:
            if array.shape[:-1] == self.mask.shape:
                return array[self.mask]
            if array.shape[:-1] == (self.mask.size,):
                return array[self.mask.ravel()]
        return array.reshape(-1, array.shape[-1] if array.ndim else 1)


@dataclass(frozen=True)
class TextBatcher:
    info: ModelInfo
    tokenizer: SourceTokenizer
    max_length: int

    def length(self, data: Texts, row: int) -> int:
        return int(self._encode(data, [row])[1].mask.sum())

    def batch(self, data: Texts, rows: list[int]) -> Batch:
        texts, tokens = self._encode(data, _filled(rows, self.info))
        mask = task_named(self.info.task).compared(tokens, self.tokenizer)
        padding = (fixed_length(self.info) or mask.shape[1]) - mask.shape[1]
        return Batch(token_feeds(self.info, tokens), np.pad(mask, ((0, 0), (0, padding))), rows, texts)

    def cut_rows(self, data: Texts) -> list[int]:
        """Those with tokens that the model never sees, in any window."""
        setup = self.info.text or TextInput(max_length=self.max_length, pairs=bool(data.pairs))
        return [
            row
            for row, text in enumerate(data.texts)
            if rows_of(self.tokenizer, [text], data.pairs and [data.pairs[row]], setup).truncated[0]
        ]

    def _encode(self, data: Texts, rows: list[int]) -> tuple[dict[str, list[str]], Tokens]:
        given = {"text": data.texts, "text_pair": data.pairs}
        texts = {name: [column[row] for row in rows] for name, column in given.items() if column}
        return texts, self.tokens(texts)

    def tokens(self, texts: dict[str, list[str]]) -> Tokens:
        """A row for each text. Of one that is windowed, it is the first window."""
        firsts, seconds, setup = texts["text"], texts.get("text_pair"), self.info.text
        if setup and setup.stride is not None:
            return first_windows(self.tokenizer, firsts, seconds, setup)
        return self.tokenizer.encode(firsts, seconds, max_length=self.max_length)


def reads_text(model: OnnxModel) -> bool:
    """Whether it has a tokenizer that makes all of its inputs."""
    return has_tokenizer(model.tokenizer_folder) and all(role_of(spec) in ROLES for spec in model.info.inputs)


def tokenizer_of(model: OnnxModel) -> SourceTokenizer:
    return tokenizer_for(model.tokenizer_folder, model.info.text)


def text_batches(model: OnnxModel, data: Texts, rows: Sequence[int]) -> Iterator[Tensors]:
    """Those rows, longest first, and then an empty text. A text that gives no token at all is left out."""
    info = model.info
    limits = (info.text.max_length if info.text else None, info.encoder.max_length, fixed_length(info))
    batcher = TextBatcher(info, tokenizer_of(model), min(filter(None, limits), default=USUAL_MAX_LENGTH))
    # Every service gets an empty text some day, and BERT answers it with outliers all its own.
    for texts, chosen in ((data, rows), (Texts([""], data.pairs and [""]), [0])):
        lengths = {row: batcher.length(texts, row) for row in chosen}
        pending = sorted(filter(lengths.get, chosen), key=lengths.__getitem__, reverse=True)
        while pending:
            count = fixed_batch(info) or max(1, TOKENS_PER_BATCH // lengths[pending[0]])
            yield batcher.batch(texts, pending[:count]).feeds
            pending = pending[count:]


def take_rows(feeds: Tensors, rows: list[int], info: ModelInfo) -> Tensors:
    """Of each input that has a batch axis."""
    count, chosen = row_count(feeds), _filled(rows, info)
    return {name: feed[chosen] if feed.shape[:1] == (count,) else feed for name, feed in feeds.items()}


def real_tokens(
    feeds: Tensors,
    info: ModelInfo,
    pad_id: int | None = None,
    role: Callable[[TensorSpec], str | None] = lambda spec: spec.role,
) -> NDArray[np.bool_] | None:
    """`[batch, sequence]`, from the mask, or else from the ids and `pad_id`. None if neither tells."""
    names = {role(spec): spec.name for spec in info.inputs}
    marking, padding = ("attention_mask", 0) if "attention_mask" in names else ("input_ids", pad_id)
    if marking not in names or padding is None:
        return None
    marks = feeds[names[marking]]
    # Fluid's token tensors are [batch, sequence, 1].
    is_tokens = marks.ndim > 1 and marks.shape[2:] in ((), (1,))
    return np.not_equal(marks.reshape(marks.shape[:2]), padding) if is_tokens else None


def row_count(feeds: Tensors) -> int:
    return next((len(feed) for feed in feeds.values() if feed.ndim), 1)


def fixed_batch(info: ModelInfo) -> int | None:
    return next(
        (spec.shape[0] for spec in info.inputs if spec.shape and isinstance(spec.shape[0], int)), None
    )


def _filled(rows: list[int], info: ModelInfo) -> list[int]:
    """The rows, repeated until a fixed batch axis is full."""
    return [rows[index % len(rows)] for index in range(max(fixed_batch(info) or 0, len(rows)))]
