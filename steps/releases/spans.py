"""Finds a run of tokens in the text that it came from. The tokenizers give no offsets."""

import unicodedata

from engine import Json
from steps.common.tokenizer.source import SourceTokenizer


def span_of(text: str, ids: list[int], first: int, last: int, tokenizer: SourceTokenizer) -> Json:
    """Tokens `first` to `last` of `ids`, the tokens of `text`: as typed, with their character range.

    The range is left out where they cannot be found, as with an unknown token among them.
    """
    places = [index for index, char in enumerate(text) for _ in _bare(char)]
    bare = "".join(map(_bare, text))
    before, through = (_bare(_decode(ids[:end], tokenizer)) for end in (first, last + 1))
    wanted = through[len(before) :]
    # Unknown tokens decode to nothing, so the span starts here or later.
    start = bare.find(wanted, len(before)) if wanted else -1
    if start < 0:
        return {"text": _decode(ids[first : last + 1], tokenizer, special=True).strip()}
    begin, end = places[start], places[start + len(wanted) - 1] + 1
    while end < len(text) and unicodedata.category(text[end]).startswith("M"):
        end += 1
    return {"text": text[begin:end], "start": begin, "end": end}


def _decode(ids: list[int], tokenizer: SourceTokenizer, *, special: bool = False) -> str:
    return tokenizer.compiled.decode(ids, skip_special_tokens=not special).replace(" ##", "")


def _bare(text: str) -> str:
    """Without what a normaliser may change: case, accents, width and spaces."""
    return "".join(
        char
        for char in unicodedata.normalize("NFKD", text.casefold())
        if unicodedata.category(char)[0] not in "MZC"
    )
