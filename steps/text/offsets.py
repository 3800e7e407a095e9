"""Finds each token in the text that it came from. The tokenizers give no offsets."""

import string
import unicodedata
from bisect import bisect_left
from collections.abc import Iterator

from steps.text.forms import OTHER_SYMBOLS, splits_at_symbols
from steps.text.sentencepiece import WORD_START
from steps.text.source import SourceTokenizer

_REPLACEMENT = "\ufffd"


def pieces_of(ids: list[int], tokenizer: SourceTokenizer) -> list[str]:
    """Each token as plain text, with a space in front where it follows one.

    Where several tokens hold the bytes of one character, the first has the text and the others are empty.
    """
    model, compiled = tokenizer.spec["model"], tokenizer.compiled
    if model.get("byte_level"):
        return list(_whole_characters(ids, tokenizer))
    tokens = compiled.decode_tokens(ids)
    if model["type"] == "WordPiece":
        prefix = model["continuing_subword_prefix"]
        return [token.removeprefix(prefix) if token.startswith(prefix) else f" {token}" for token in tokens]
    return [token.replace(WORD_START, " ") for token in tokens]


def offsets_of(text: str, ids: list[int], tokenizer: SourceTokenizer) -> list[range]:
    """The characters of each of `ids`, which are all the tokens of `text`.

    A range is empty for a token that is only spaces or accents, and for one that cannot be found.
    """
    model_type = tokenizer.spec["model"]["type"]
    if model_type == "Unigram":
        text = text.replace(WORD_START, " ")
    origins = [index for index, char in enumerate(text) for _ in _bare(char)]
    bare, unknown = "".join(map(_bare, text)), _unknown_id(tokenizer)
    pieces = [_bare(piece) for piece in pieces_of(ids, tokenizer)]
    at_symbols = splits_at_symbols(tokenizer.spec)
    offsets, cursor, in_step = [], 0, True
    for token, piece, following in zip(ids, pieces, [*pieces[1:], ""], strict=False):
        start = end = cursor
        if token == unknown and cursor < len(bare) and not bare.startswith(piece, cursor):
            if model_type == "WordPiece":
                end = bisect_left(origins, _end_of_word(text, origins[cursor], at_symbols))
            else:
                end = bisect_left(origins, _end_of_unknown(text, origins[cursor], following))
            in_step = False
        elif piece:
            # After a token that a normaliser rewrote, or an unknown one, the place is looked for again.
            found = bare.find(piece, cursor, cursor + len(piece) if in_step else None)
            if in_step := found >= 0:
                start, end = found, found + len(piece)
        offsets.append(_with_accents(text, origins[start], origins[end - 1]) if end > start else range(0))
        cursor = end
    return offsets


def _end_of_word(text: str, start: int, at_symbols: bool) -> int:
    """WordPiece gives up on a whole word. Punctuation and Chinese characters are words of their own."""

    def ends_word(char: str) -> bool:
        if at_symbols and (char in OTHER_SYMBOLS or unicodedata.category(char).startswith("S")):
            return True
        is_punctuation = char in string.punctuation or unicodedata.category(char).startswith("P")
        return char.isspace() or is_punctuation or unicodedata.name(char, "").startswith("CJK")

    return max(start + 1, next((n for n in range(start, len(text)) if ends_word(text[n])), len(text)))


def _end_of_unknown(text: str, start: int, following: str) -> int:
    """A unigram model gives up on single characters, up to a space or to the `following` piece."""
    for end in range(start + 1, len(text)):
        if text[end].isspace() or (
            following and _bare(text[end : end + len(following)]).startswith(following)
        ):
            return end
    return len(text)


def _with_accents(text: str, first: int, last: int) -> range:
    end = last + 1
    while end < len(text) and _is_accent(text[end]):
        end += 1
    return range(first, end)


def _is_accent(char: str) -> bool:
    return all(unicodedata.category(part)[0] == "M" for part in unicodedata.normalize("NFKD", char))


def _whole_characters(ids: list[int], tokenizer: SourceTokenizer) -> Iterator[str]:
    start = 0
    for end in range(1, len(ids) + 1):
        piece = tokenizer.compiled.decode(ids[start:end], skip_special_tokens=False)
        if not piece.endswith(_REPLACEMENT) or end == len(ids):
            yield from [piece, *[""] * (end - start - 1)]
            start = end


def _unknown_id(tokenizer: SourceTokenizer) -> int | None:
    model = tokenizer.spec["model"]
    return tokenizer.compiled.token_to_id(name) if (name := model.get("unk_token")) else model.get("unk_id")


def _bare(text: str) -> str:
    """Without what a normaliser may change: case, accents, width and spaces."""
    return "".join(
        char
        for char in unicodedata.normalize("NFKD", text).casefold()
        if unicodedata.category(char)[0] not in "MZC" and char != _REPLACEMENT
    )
