"""Turns texts into token ids as the source does."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from tokenizers import CompiledTokenizer, Encoding, Tokenizer, Truncation

from engine import Json, StepError


@dataclass(frozen=True)
class Tokens:
    """Each array is `[batch, sequence]`, padded to the longest row."""

    ids: NDArray[np.int64]
    mask: NDArray[np.int64]
    type_ids: NDArray[np.int64]
    pad_id: int = 0


@dataclass(frozen=True, eq=False, kw_only=True)
class SourceTokenizer:
    spec: Json
    """The tokenizer in the library's current tokenizer.json format."""
    pad_id: int
    truncation_side: Literal["left", "right"]
    skips_empty_pair: bool
    """A second text without tokens counts as no second text, as in ERNIE's own code."""
    model_max_length: int | None
    sentence_max_length: int | None
    """Where sentence-transformers cuts texts."""
    notes: list[str]
    """What the files left open, and how it was settled."""

    @cached_property
    def compiled(self) -> CompiledTokenizer:
        return compile_spec(self.spec)

    @cached_property
    def vocab_size(self) -> int:
        """One more than the highest id."""
        added = (token["id"] for token in self.spec["added_tokens"])
        return max(*vocabulary(self.spec).values(), *added, 0) + 1

    def template(self, pairs: bool) -> list[Json]:
        """The parts of a row, in order: `{"ids": [...]}` or `{"seq": "A" or "B"}`, each with a `type_id`."""
        return [{"type_id": 0, **part} for part in self.spec["post_processor"]["pair" if pairs else "single"]]

    def special_count(self, pairs: bool) -> int:
        """How many tokens the template adds to a row."""
        return sum(len(part.get("ids", ())) for part in self.template(pairs))

    def encode(self, texts: Sequence[str], pairs: Sequence[str] | None = None, *, max_length: int) -> Tokens:
        rows = self._encodings(texts, pairs, Truncation(max_length, direction=self.truncation_side))
        shape = (len(rows), max(map(len, rows), default=0))
        zeros = np.zeros(shape, np.int64)
        tokens = Tokens(zeros + self.pad_id, zeros.copy(), zeros, self.pad_id)
        for index, row in enumerate(rows):
            real = np.s_[index, : len(row)]
            tokens.ids[real], tokens.mask[real], tokens.type_ids[real] = row.ids, 1, row.type_ids
        return tokens

    def _encodings(
        self, texts: Sequence[str], pairs: Sequence[str] | None, cut: Truncation
    ) -> list[Encoding]:
        rows: list[str | tuple[str, str]] = list(texts)
        for index, (text, pair) in enumerate(zip(texts, pairs, strict=True) if pairs is not None else ()):
            if not self.skips_empty_pair or len(self.compiled.encode(pair, add_special_tokens=False)):
                rows[index] = (text, pair)
        return self.compiled.encode_batch(rows, truncation=cut)


def vocabulary(spec: Json) -> dict[str, int]:
    """The ids of the model's own tokens, without the added ones."""
    vocab = spec["model"]["vocab"]
    return vocab if isinstance(vocab, dict) else {piece: index for index, (piece, _) in enumerate(vocab)}


def compile_spec(spec: Json) -> CompiledTokenizer:
    try:
        return Tokenizer.from_str(json.dumps(spec)).compile()
    except ValueError as error:
        raise StepError(
            f"the `tokenizers` library cannot run this tokenizer: {error}",
            hint="Check that the tokenizer's files are whole and belong together.",
        ) from None
