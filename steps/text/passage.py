"""The text that a model's per-token outputs are about: its tokens' places in the row, its words and spans."""

import unicodedata
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from engine import Json
from steps.artifacts import TextInput
from steps.text.forms import splits_at_symbols
from steps.text.offsets import offsets_of, pieces_of
from steps.text.source import SourceTokenizer
from steps.text.windows import UNCUT, rows_of

_MARKS = {None: 0, "A": 1, "B": 2}
_WRITTEN_WITHOUT_SPACES = ("CJK", "HIRAGANA", "KATAKANA", "THAI", "LAO", "KHMER", "MYANMAR", "TIBETAN")


@dataclass(frozen=True)
class Passage:
    """Its tokens are numbered from 0, and token `n` is at `positions[n]` in the row."""

    text: str
    positions: list[int]
    pieces: list[str]
    offsets: list[range]
    is_cut: bool
    """The model saw only part of the text."""
    marks_words: bool
    """Every piece that starts a word has a space in front, as in WordPiece."""

    @classmethod
    def placed(
        cls,
        text: str,
        positions: list[int],
        offsets: list[range],
        continues: NDArray[np.uint8] | None,
        is_cut: bool,
    ) -> "Passage":
        """From the model's own offsets. `continues` says which tokens go on with a word, if that is known."""
        pieces, trimmed, end = [], [], offsets[0].start if offsets else 0
        for number, offset in enumerate(offsets):
            typed = text[offset.start : offset.stop]
            if continues is None:
                # Of the tokens that hold one character's bytes, the first has the text. But a lone ▁ has the
                # place of the letter after it, which is the next token's.
                gives_way = any(
                    x.start == offset.start and x.stop > offset.stop for x in offsets[number + 1 : number + 2]
                )
                stop = offset.start if gives_way else offset.stop
                pieces.append(text[end:stop] or " " * (number == 0))
                end = max(end, stop)
            else:
                pieces.append(typed if continues[number] else f" {typed}")
            trimmed.append(range(offset.stop - len(typed.lstrip()), offset.start + len(typed.rstrip())))
        return cls(text, positions, pieces, trimmed, is_cut, continues is not None)

    def words(self) -> list[range]:
        """The tokens of each word."""
        starts, before = [], ""
        for number, piece in enumerate(self.pieces):
            if number == 0 or (piece and self._starts_word(before, piece, self.offsets[number].start)):
                starts.append(number)
            before = piece or before
        return list(map(range, starts, [*starts[1:], len(self.pieces)]))

    def span(self, first: int, last: int) -> Json:
        """Tokens `first` to `last` as they were typed, with their characters' range where it is found."""
        found = [offset for offset in self.offsets[first : last + 1] if offset]
        if not found:
            return {"text": "".join(self.pieces[first : last + 1]).strip()}
        start, end = found[0].start, found[-1].stop
        return {"text": self.text[start:end], "start": start, "end": end}

    def _starts_word(self, before: str, piece: str, start: int) -> bool:
        if piece[0].isspace():
            return True
        if self.marks_words or before == " ":
            return False
        if self.text[start - 1 : start].isspace():  # ERNIE-M keeps no space before a number.
            return True
        return not (_is_in_word(before[-1:] or " ") and _is_in_word(piece[0]))


@dataclass(frozen=True)
class PassageFinder:
    """For a model that gives no offsets."""

    tokenizer: SourceTokenizer

    def that_gave(self, ids: list[int], text: str, pair: str | None) -> "PassageFinder":
        """The graph in an older release strips no text, and lacks PaddleNLP's ways. Its ids show that."""
        made = self.tokenizer.encode([text], None if pair is None else [pair], max_length=len(ids))
        return self if made.ids[0].tolist() == ids else self._older

    @cached_property
    def _older(self) -> "PassageFinder":
        spec = self.tokenizer.spec
        if splits_at_symbols(spec):
            spec = spec | {"pre_tokenizer": spec["pre_tokenizer"]["pretokenizers"][0]}
        return PassageFinder(
            replace(self.tokenizer, spec=spec, first_keeps_more=False, strips=False, lowers=False)
        )

    def find(self, text: str, pair: str | None, length: int) -> Passage:
        """The last text of a row of `length` tokens."""
        side, passage = ("A", text) if pair is None else ("B", pair)
        row, whole = (
            self._marking.encode([text], None if pair is None else [pair], max_length=limit)
            for limit in (length, UNCUT)
        )
        positions = (row.type_ids[0] == _MARKS[side]).nonzero()[0].tolist()
        ids = whole.ids[whole.type_ids == _MARKS[side]].tolist()
        first = len(ids) - len(positions) if self.tokenizer.truncation_side == "left" else 0
        kept = slice(first, first + len(positions))
        prompt = self.tokenizer.prompt if pair is None else ""
        offsets = [
            range(max(each.start - len(prompt), 0), max(each.stop - len(prompt), 0))
            for each in offsets_of(prompt + passage, ids, self._marking)[kept]
        ]
        own = slice(
            next((number for number, each in enumerate(offsets) if each), len(ids)) if prompt else 0, None
        )
        return Passage(
            passage,
            positions[own],
            pieces_of(ids, self._marking)[kept][own],
            offsets[own],
            is_cut=len(positions) < len(ids),
            marks_words=self.tokenizer.spec["model"]["type"] == "WordPiece",
        )

    def find_windows(self, text: str, pair: str | None, setup: TextInput) -> list[Passage]:
        """The last text of each window."""
        whole = self.find(text, pair, UNCUT)
        rows = rows_of(self._marking, [text], None if pair is None else [pair], setup)
        found, passed = [], 0
        for marks in rows.tokens.type_ids:
            positions = (marks == _MARKS["A" if pair is None else "B"]).nonzero()[0].tolist()
            from_end = len(whole.positions) - passed - len(positions)
            first = from_end if self.tokenizer.truncation_side == "left" else passed
            kept = slice(first, first + len(positions))
            parts = positions, whole.pieces[kept], whole.offsets[kept]
            found.append(Passage(whole.text, *parts, bool(rows.truncated[0]), whole.marks_words))
            passed += len(positions) - (setup.stride or 0)
        return found

    @cached_property
    def _marking(self) -> SourceTokenizer:
        """The same tokenizer, but its type ids say which text a token is of. RoBERTa's own are all 0."""
        templates = {
            name: [part | {"type_id": _MARKS[part.get("seq")]} for part in self.tokenizer.template(pairs)]
            for name, pairs in (("single", False), ("pair", True))
        }
        spec = self.tokenizer.spec
        return replace(self.tokenizer, spec=spec | {"post_processor": spec["post_processor"] | templates})


def _is_in_word(char: str) -> bool:
    """Scripts that are written without spaces have no words to go by."""
    is_letter = unicodedata.category(char)[0] in "LMN"
    return is_letter and not unicodedata.name(char, "").startswith(_WRITTEN_WITHOUT_SPACES)
