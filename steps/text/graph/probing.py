"""Asks the `tokenizers` library what it does with each character.

Python's and RE2's Unicode tables differ from the library's, and between their own versions.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray

from engine import Json
from steps.text.source import compile_spec

_SEPARATOR = "<|probe|>"
_RUN = 256


def byte_alphabet() -> list[str]:
    """How byte-level vocabularies spell each byte: as itself if it is printable, else from U+0100 on."""
    unprintable = [*range(0x21), *range(0x7F, 0xA1), 0xAD]
    return [chr(0x100 + unprintable.index(byte) if byte in unprintable else byte) for byte in range(256)]


def normalize(normalizer: Json | None, texts: Sequence[str]) -> list[str]:
    return _pass_through({"normalizer": normalizer}, texts)


def changes(normalizer: Json) -> dict[str, str]:
    """What `normalizer` makes of each character that it does not leave alone."""
    results = list(zip(_runs(), normalize(normalizer, _runs()), strict=True))
    deleted = "".join(run for run, result in results if not result)
    chars = "".join(run for run, result in results if result not in ("", run))
    singly = zip(chars, normalize(normalizer, chars), strict=True)
    return dict.fromkeys(deleted, "") | {char: result for char, result in singly if char != result}


@cache
def matching(pattern: str) -> str:
    """The characters in a regular expression's class."""
    others = {"Regex": {"pattern": f"[^{pattern}]+", "syntax": "fancy_regex"}}
    return "".join(
        _pass_through({"pre_tokenizer": {"type": "Split", "pattern": others, "behavior": "Removed"}}, _runs())
    )


def word_breaks(pre_tokenizer: Json) -> dict[str, str]:
    """The characters that end a word: " " for one that is dropped, " c " for one that is a word itself."""

    def count_words(texts: Sequence[str]) -> list[int]:
        model = {"type": "WordLevel", "vocab": {"?": 0}, "unk_token": "?"}
        ids = _encode({"pre_tokenizer": pre_tokenizer, "model": model}, [f"a{text}a" for text in texts])
        return [int(gap) - 1 for gap in np.diff(np.flatnonzero(ids), prepend=-1)]

    runs = _runs()
    chars = "".join(run for run, count in zip(runs, count_words(runs), strict=True) if count > 1)
    counts = zip(chars, count_words(chars), strict=True)
    return {char: " " if count == 2 else f" {char} " for char, count in counts if count > 1}


def whole_words(model: Json, words: Sequence[str]) -> dict[str, int]:
    """The ids of those `words` that `model` leaves in one piece."""
    rows = compile_spec({"version": "2.0", "model": model}).encode_batch(words)
    return {word: row.ids[0] for word, row in zip(words, rows, strict=True) if len(row) == 1}


@cache
def _runs() -> list[str]:
    """All characters, in runs, most of which one question clears. Unicode's planes 4 to 13 have none."""
    points = np.r_[0:0xD800, 0xE000:0x40000, 0xE0000:0x110000].astype("<u4")
    chars = points.tobytes().decode("utf-32-le")
    return [chars[start : start + _RUN] for start in range(0, len(chars), _RUN)]


def _pass_through(parts: Json, texts: Sequence[str]) -> list[str]:
    """The library shows only ids, so the text that `parts` leave is read from a model of single bytes."""
    vocab = {char: byte for byte, char in enumerate(byte_alphabet())}
    ids = _encode(
        {**parts, "model": {"type": "BPE", "vocab": vocab, "merges": [], "byte_level": True}}, texts
    )
    # The separator becomes 0xFF, which UTF-8 never uses.
    return [part.decode() for part in np.minimum(ids, 0xFF).astype(np.uint8).tobytes().split(b"\xff")[:-1]]


def _encode(parts: Json, texts: Sequence[str]) -> NDArray[np.int64]:
    """The ids of all `texts`, each followed by the first id after the model's own."""
    flags = dict.fromkeys(("normalized", "lstrip", "rstrip", "single_word"), False)
    separator = {"id": len(parts["model"]["vocab"]), "content": _SEPARATOR, "special": True, **flags}
    tokenizer = compile_spec({"version": "2.0", "added_tokens": [separator], **parts})
    return np.from_dlpack(tokenizer.encode(_SEPARATOR.join([*texts, ""])).ids_dlpack).astype(
        np.int64, copy=False
    )
