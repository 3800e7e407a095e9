"""Turns texts into token ids as the source does."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from tokenizers import CompiledTokenizer, Encoding, Tokenizer, Truncation

from engine import Json, StepError

SPARE_ROWS = 128
"""Embeddings are often rounded up to a multiple of 64 or 128."""

_CASED = "[A-Za-z\xc0-\xd6\xd8-\xf6\xf8-\u024f\u0386\u0388-\u03f5\u0400-\u0481\u1e00-\u1ffc]"
_SKIPPED = "[\u0300-\u036f\xad'’.:·]*"
# Without look-ahead, a sigma that ends one match cannot start the next. The second pass finds those.
FINAL_SIGMA = [*[(f"Σ({_SKIPPED}{_CASED})", r"σ\1")] * 2, (f"({_CASED}{_SKIPPED})Σ", r"\1ς")]
"""Python's str.lower looks at a sigma's neighbours. These replacements do so among European letters."""


@dataclass(frozen=True)
class Tokens:
    """Each array is `[batch, sequence]`, padded to the longest row."""

    ids: NDArray[np.int64]
    mask: NDArray[np.int64]
    type_ids: NDArray[np.int64]
    pad_id: int = 0
    feeds_types: bool = True
    masks: dict[str, NDArray[np.int64]] = field(default_factory=dict)
    """By role, the other masks that differ from `mask`."""


@dataclass(frozen=True, eq=False, kw_only=True)
class SourceTokenizer:
    spec: Json
    """The tokenizer in the library's current tokenizer.json format."""
    recuts: dict[int, list[int]]
    """The ids that take the place of some of the library's, for ERNIE-M."""
    pad_id: int
    truncation_side: Literal["left", "right"]
    skips_empty_pair: bool
    """A second text without tokens counts as no second text, as in ERNIE's own code."""
    first_keeps_more: bool
    """Of two texts that are both cut, the first gets an odd place, as in PaddleNLP. Else the longer does."""
    strips: bool
    """Each text loses the white space at its ends first."""
    lowers: bool
    """Each text is lower-cased by Python, before any token is looked for."""
    spaces_start: bool
    """Each text that starts with no white space gets a space, as in PaddleNLP."""
    feeds_types: bool
    """The model is given the template's type ids, and not zeros."""
    trims_offsets: bool
    """A token's offsets leave out the spaces at its ends."""
    keeps_first_space: bool
    """But for one that starts a text."""
    model_max_length: int | None
    sentence_max_length: int | None
    """Where sentence-transformers cuts texts."""
    may_be_cut: bool
    """Its tokens are the lines of a file, which shows no sign of having lost its end."""
    class_name: str | None
    lost_class: bool
    notes: list[str]
    """What the files left open, and how it was settled."""
    prompt: str = ""
    """Goes before each row's first text."""
    is_paired: bool = False
    """The graph that adds the prompt takes pairs."""
    pools_prompt: bool = False
    """Its tokens count in `output_mask` too."""
    wording: list[str] = field(default_factory=list)
    """What stands before, between and after a row's texts, which are then one text."""
    ending: list[int] = field(default_factory=list)
    """The wording's last ids, which a row that is full ends with."""
    filler: int | None = None
    """Fills each row up to its most tokens. It is no padding: it has a vector of its own."""
    filler_is_seen: bool = True
    skipped: list[int] = field(default_factory=list)
    """The ids that `output_mask` leaves out."""

    @cached_property
    def compiled(self) -> CompiledTokenizer:
        compiled = compile_spec(self.spec)
        kept = added_ids(compiled)
        for token in self.spec["added_tokens"]:
            if (index := kept.get(token["content"], token["id"])) != token["id"]:
                raise StepError(
                    f'the added token "{token["content"]}" has the id {token["id"]}, '
                    f"but its place in the vocabulary gives it {index}",
                    hint="Check that the tokenizer's files are whole and belong together.",
                )
        return compiled

    @cached_property
    def unfilled(self) -> "SourceTokenizer":
        """Kept, since each copy compiles the vocabulary again."""
        return self if self.filler is None else replace(self, filler=None)

    @cached_property
    def vocab_size(self) -> int:
        """One more than the highest id."""
        added = {token["id"] for token in self.spec["added_tokens"]}
        return max(set(vocabulary(self.spec).values()) - self.recuts.keys() | added) + 1

    @cached_property
    def ids(self) -> dict[str, int]:
        """Of every token that the model may be given."""
        own = {token: index for token, index in vocabulary(self.spec).items() if index not in self.recuts}
        # A gap among the ids is filled with a token that no text gives.
        real = {token: index for token, index in own.items() if token != f" {index}"}
        return real | {token["content"]: token["id"] for token in self.spec["added_tokens"]}

    @cached_property
    def names(self) -> dict[int, str]:
        return {index: token for token, index in self.ids.items()}

    def cut_short(self, rows: int) -> str | None:
        """What is wrong, if an embedding has far more `rows` than rounding up its size explains."""
        if self.may_be_cut and rows - self.vocab_size > max(SPARE_ROWS, rows // 4):
            return f"vocab.txt has {self.vocab_size} tokens, but the model's embedding has {rows} rows"
        return None

    def template(self, pairs: bool) -> list[Json]:
        """The parts of a row, in order: `{"ids": [...]}` or `{"seq": "A" or "B"}`, each with a `type_id`."""
        return [{"type_id": 0, **part} for part in self.spec["post_processor"]["pair" if pairs else "single"]]

    def special_count(self, pairs: bool) -> int:
        """How many tokens the template adds to a row."""
        return sum(len(part.get("ids", ())) for part in self.template(pairs))

    @cached_property
    def prompt_length(self) -> int:
        """The tokens at a row's start that sentence-transformers takes for the prompt's."""
        if not self.prompt or self.pools_prompt:
            return 0
        ids = self._encodings([[self.prompt]], 2**31)[0].ids
        special = [[token["id"]] for token in self.spec["added_tokens"] if token["special"]]
        return len(ids) - (ids[-1:] in special)

    def without_prompt(self, tokens: Tokens) -> Tokens:
        """With an `output_mask` that leaves the prompt out."""
        counted = tokens.mask * (np.arange(tokens.mask.shape[1]) >= self.prompt_length)
        return (
            replace(tokens, masks=tokens.masks | {"output_mask": counted}) if self.prompt_length else tokens
        )

    def encode(self, texts: Sequence[str], pairs: Sequence[str] | None = None, *, max_length: int) -> Tokens:
        texts = [self.prompt + text for text in texts]
        if self.wording:
            sides = [texts, pairs or ()][: len(self.wording) - 1]
            texts, pairs = [worded(self.wording, row) for row in zip(*sides, strict=True)], None
        try:
            rows = self._encodings([texts] if pairs is None else [texts, pairs], max_length)
        except ValueError as error:  # Such as a missing unknown token, which shows only once it is needed.
            raise _cannot_run(error) from None
        shape = (len(rows), max((len(row) or 1 for row in rows), default=0))
        zeros = np.zeros(shape, np.int64)
        tokens = Tokens(zeros + self.pad_id, zeros.copy(), zeros, self.pad_id, self.feeds_types)
        for index, row in enumerate(rows):
            real = np.s_[index, : len(row)]
            tokens.ids[real], tokens.mask[real], tokens.type_ids[real] = row.ids, 1, row.type_ids
        return self.without_prompt(self._completed(tokens, max_length))

    def _completed(self, tokens: Tokens, max_length: int) -> Tokens:
        """With the ending, the filler and the masks."""
        if self.ending and tokens.ids.shape[1] == max_length:
            tokens.ids[tokens.mask.all(axis=1), -len(self.ending) :] = self.ending
        if self.filler is not None:
            widths = (0, 0), (0, max_length - tokens.ids.shape[1])
            ids, mask, types = (np.pad(each, widths) for each in (tokens.ids, tokens.mask, tokens.type_ids))
            masks = {} if self.filler_is_seen else {"key_mask": mask}
            tokens = replace(
                tokens,
                ids=np.where(mask, ids, self.filler),
                mask=np.ones_like(mask),
                type_ids=types,
                masks=masks,
            )
        if self.skipped:
            counted = tokens.mask * ~np.isin(tokens.ids, self.skipped)
            tokens = replace(tokens, masks=tokens.masks | {"output_mask": counted})
        return tokens

    def _prepared(self, text: str) -> str:
        text = text.strip() if self.strips else text
        if self.lowers:
            for pattern, replacement in FINAL_SIGMA:
                text = re.sub(pattern, replacement, text)
            text = text.replace("Σ", "σ").lower()
        return f" {text}" if self.spaces_start and text[:1].strip() else text

    def _encodings(self, sides: list[Sequence[str]], max_length: int) -> list[Encoding]:
        sides = [list(map(self._prepared, side)) for side in sides]
        tokenizer = self.compiled
        if self.recuts or (self.first_keeps_more and len(sides) == 2):
            tokenizer, sides = self._recut(sides, max_length)
        rows: list[str | tuple[str, ...]] = []
        for row in zip(*sides, strict=True):
            single = len(row) == 1 or (
                self.skips_empty_pair and not tokenizer.encode(row[1], add_special_tokens=False)
            )
            rows.append(row[0] if single else row)
        return tokenizer.encode_batch(rows, truncation=Truncation(max_length, direction=self.truncation_side))

    def _recut(
        self, sides: list[Sequence[str]], max_length: int
    ) -> tuple[CompiledTokenizer, list[Sequence[str]]]:
        """Each text as its final ids written out, and a tokenizer that reads them back into the template."""

        def final_ids(row: Encoding) -> list[int]:
            return [part for index in row.ids for part in self.recuts.get(index, [index])]

        ids = [
            list(map(final_ids, self.compiled.encode_batch(side, add_special_tokens=False))) for side in sides
        ]
        if self.first_keeps_more and len(ids) == 2:
            room = max_length - self.special_count(pairs=True)
            for first, second in zip(*ids, strict=True):
                excess = max(0, len(second) - max(room // 2, room - len(first)))
                second[:] = (
                    second[excess:] if self.truncation_side == "left" else second[: len(second) - excess]
                )
        sides = [[" ".join(map(str, row)) for row in side] for side in ids]
        vocab = {word: int(word) for side in sides for row in side for word in row.split()} | {"0": 0}
        reader = {
            "version": "2.0",
            "pre_tokenizer": {"type": "WhitespaceSplit"},
            "model": {"type": "WordLevel", "vocab": vocab, "unk_token": "0"},
            "post_processor": self.spec["post_processor"],
        }
        return compile_spec(reader), sides


def worded(wording: list[str], texts: tuple[str, ...]) -> str:
    return "".join(before + text for before, text in zip(wording, [*texts, ""], strict=True))


def vocabulary(spec: Json) -> dict[str, int]:
    """The ids of the model's own tokens, without the added ones."""
    vocab = spec["model"]["vocab"]
    return vocab if isinstance(vocab, dict) else {piece: index for index, (piece, _) in enumerate(vocab)}


def added_ids(compiled: CompiledTokenizer) -> dict[str, int]:
    """Of added tokens that are the same once normalised, the library keeps only the first."""
    return {token.content: index for index, token in compiled.added_tokens.items()}


def compile_spec(spec: Json) -> CompiledTokenizer:
    try:
        return Tokenizer.from_str(json.dumps(spec)).compile()
    except ValueError as error:
        raise _cannot_run(error) from None


def _cannot_run(error: ValueError) -> StepError:
    return StepError(
        f"the `tokenizers` library cannot run this tokenizer: {error}",
        hint="Check that the tokenizer's files are whole and belong together.",
    )
