"""Turns words into ids. Most words are one token, and a look-up is ten times as fast as the op."""

from collections.abc import Callable, Mapping

import onnx_ir as ir

from steps.onnx.builder import Builder
from steps.text.graph import strings
from steps.text.graph.reserved import MARK, MARK_ID, escape
from steps.text.graph.tensors import fill, flat

_SEVERAL = -3

Split = Callable[[ir.Value], tuple[ir.Value, ir.Value]]
"""From words to all their ids, and the place among these at which each word starts."""


def encode(b: Builder, words: ir.Value, whole: Mapping[str, int], split: Split) -> ir.Value:
    """The ids of `words`, of which some are marks. `whole` has those of the words that are one token."""
    known = {MARK: MARK_ID} | {escape(word): index for word, index in whole.items()}
    found = strings.label(b, words, known, default=_SEVERAL)
    several = b.op("Equal", found, _SEVERAL)
    # An empty word, so that the op always has one.
    parts, starts = split(b.op("Concat", b.op("Compress", words, several), strings.constant(b, ""), axis=0))

    singles = flat(b, b.op("NonZero", b.op("Not", several)))
    count = b.op("Size", singles)
    before = b.op("Range", 0, count, 1)
    places = b.op("Add", before, b.op("Gather", starts, b.op("Sub", singles, before)))
    blank = b.op("Expand", _SEVERAL, b.op("Add", b.op("Shape", parts), count))
    return fill(b, b.op("ScatterElements", blank, places, b.op("Gather", found, singles)), _SEVERAL, parts)
