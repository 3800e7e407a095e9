"""The rows that an attached tokenizer is to make of texts: cut, or as overlapping windows.

The windows are those of transformers, which `tokenizers` 1.0 no longer makes. Of a pair, only the second
text is windowed. Where the first leaves it too little room to move on, transformers fails, and here the
first is cut.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from steps.artifacts import TextInput
from steps.text.source import SourceTokenizer, Tokens

UNCUT = 2**31


@dataclass(frozen=True)
class Rows:
    tokens: Tokens
    text_index: NDArray[np.int64]
    truncated: NDArray[np.bool_]
    """For each text, whether some of its tokens are in no row."""


def rows_of(
    source: SourceTokenizer, texts: Sequence[str], pairs: Sequence[str] | None, setup: TextInput
) -> Rows:
    whole = source.unfilled.encode(texts, pairs, max_length=UNCUT)
    totals = whole.mask.sum(axis=1)
    if setup.stride is None:
        tokens = source.encode(texts, pairs, max_length=setup.max_length)
        return Rows(tokens, np.arange(len(texts)), totals > tokens.mask.sum(axis=1))

    firsts = source.encode(texts, max_length=UNCUT).mask.sum(axis=1) - source.special_count(pairs=False)
    seconds = np.maximum(totals - firsts - source.special_count(pairs=True), 0)
    kept, text_index, truncated = [], [], []
    for index, (first, second) in enumerate(zip(firsts.tolist(), seconds.tolist(), strict=True)):
        lengths = {"A": first, "B": second} if setup.pairs else {"A": first}
        windows = _windows(lengths, setup.max_length - source.special_count(setup.pairs), setup.stride)
        real = np.flatnonzero(whole.mask[index])
        kept += [real[_places(source, lengths, window, len(real))] for window in windows]
        text_index += [index] * len(windows)
        truncated.append(setup.pairs and len(windows[0]["A"]) < first)
    return Rows(
        source.without_prompt(_taken(whole, text_index, kept)), np.array(text_index), np.array(truncated)
    )


def first_rows(text_index: NDArray[np.int64]) -> NDArray[np.intp]:
    """Each text's first window."""
    return np.unique(text_index, return_index=True)[1]


def first_windows(
    source: SourceTokenizer, texts: Sequence[str], pairs: Sequence[str] | None, setup: TextInput
) -> Tokens:
    rows = rows_of(source, texts, pairs, setup)
    firsts = first_rows(rows.text_index).tolist()
    places = [np.flatnonzero(rows.tokens.mask[row]) for row in firsts]
    return source.without_prompt(_taken(rows.tokens, firsts, places))


def _windows(lengths: dict[str, int], room: int, stride: int) -> list[dict[str, range]]:
    """The tokens of each text that each window holds, counted from the end that is not cut."""
    last, repeated = max(lengths), {}
    if last == "B":
        first, second = lengths["A"], lengths["B"]
        if first > room - min(second, stride + 1):
            first = max(room - second, (room - stride) // 2)
        repeated, room = {"A": range(first)}, room - first
    length = lengths[last]
    starts = range(0, length - stride, room - stride) if length > room else [0]
    return [repeated | {last: range(start, min(start + room, length))} for start in starts]


def _places(
    source: SourceTokenizer, lengths: dict[str, int], window: dict[str, range], total: int
) -> list[int]:
    """Of a window's tokens in the uncut row, which ends early if an empty second text counts as none."""
    places, start = [], 0
    for part in source.template("B" in lengths):
        length = lengths[part["seq"]] if "seq" in part else len(part["ids"])
        held = window.get(part.get("seq", ""), range(length))
        if source.truncation_side == "left":
            held = range(length - held.stop, length - held.start)
        places += [start + place for place in held if start + place < total]
        start += length
    return places


def _taken(whole: Tokens, rows: list[int], places: list[NDArray[np.intp]]) -> Tokens:
    zeros = np.zeros((len(rows), max(map(len, places), default=0)), np.int64)
    tokens = replace(whole, ids=zeros + whole.pad_id, mask=zeros.copy(), type_ids=zeros, masks={})
    for index, (row, kept) in enumerate(zip(rows, places, strict=True)):
        real = np.s_[index, : len(kept)]
        tokens.ids[real], tokens.mask[real] = whole.ids[row, kept], 1
        tokens.type_ids[real] = whole.type_ids[row, kept]
    return tokens
