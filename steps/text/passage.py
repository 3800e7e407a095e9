"""The text that a model's per-token outputs are about: its tokens' places in the row, its words and spans."""

import unicodedata
from dataclasses import dataclass, replace
from functools import cached_property

from engine import Json
from steps.text.forms import splits_at_symbols
from steps.text.offsets import offsets_of, pieces_of
from steps.text.source import SourceTokenizer

_MARKS = {None: 0, "A": 1, "B": 2}
_UNCUT = 2**31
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
            for limit in (length, _UNCUT)
        )
        positions = (row.type_ids[0] == _MARKS[side]).nonzero()[0].tolist()
        ids = whole.ids[whole.type_ids == _MARKS[side]].tolist()
        first = len(ids) - len(positions) if self.tokenizer.truncation_side == "left" else 0
        kept = slice(first, first + len(positions))
        return Passage(
            passage,
            positions,
            pieces_of(ids, self._marking)[kept],
            offsets_of(passage, ids, self._marking)[kept],
            is_cut=len(positions) < len(ids),
            marks_words=self.tokenizer.spec["model"]["type"] == "WordPiece",
        )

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
