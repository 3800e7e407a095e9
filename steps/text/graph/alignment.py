"""Keeps, for each character of a text that is being changed, the caller's characters that it stands for.

A change is told by its parts: how many characters each had before, and has after. A `Rule` then says which
old character of its part each new one comes from, as the `tokenizers` library has it for that change.
"""

from collections.abc import Callable
from typing import NamedTuple

import onnx_ir as ir

from steps.onnx.builder import Builder
from steps.text.graph import offsets, strings
from steps.text.graph.reserved import ESCAPE, MARK
from steps.text.graph.tensors import as_int64, column, repeat
from steps.text.source import SourceTokenizer


class Spans(NamedTuple):
    """A start and an end in the caller's text, for each character or each token."""

    starts: ir.Value
    ends: ir.Value


class Text(NamedTuple):
    string: ir.Value
    """Escaped, with a mark at each end."""
    spans: Spans | None = None
    """Only if offsets were asked for. Both halves of an escape have the same."""


Rule = Callable[[Builder, ir.Value, ir.Value, ir.Value], ir.Value]
"""From a new character's place in its part, and the part's old and new length, to an old place."""


def from_start(b: Builder, place: ir.Value, old: ir.Value, new: ir.Value) -> ir.Value:
    return b.smaller(place, b.op("Sub", old, 1))


def from_end(b: Builder, place: ir.Value, old: ir.Value, new: ir.Value) -> ir.Value:
    return b.larger(b.op("Add", place, b.op("Sub", old, new)), 0)


def composed(b: Builder, place: ir.Value, old: ir.Value, new: ir.Value) -> ir.Value:
    """The first stays first, and the accents that were not joined to it count from the end."""
    return b.op("Mul", b.op("Sign", place), from_end(b, place, old, new))


def prefixed(b: Builder, place: ir.Value, old: ir.Value, new: ir.Value) -> ir.Value:
    """What is put in after a mark belongs to the character after it."""
    return b.larger(b.op("Sign", place), from_end(b, place, old, new))


def traced(b: Builder, string: ir.Value, source: SourceTokenizer) -> Text:
    """`string` holds the rows as they came, with their prompt."""
    kinds = strings.label(b, strings.characters(b, string), {MARK: 1, ESCAPE: 2}, default=0)
    counts = b.op("Less", kinds, 2)
    places = offsets.places_in_rows(b, b.op("Equal", b.op("Compress", kinds, counts), 1), source)
    starts = b.op("Gather", places, b.op("CumSum", as_int64(b, counts), 0, exclusive=1))
    return Text(string, Spans(starts, b.op("Add", starts, 1)))


def moved(b: Builder, spans: Spans, old: ir.Value, new: ir.Value, rule: Rule) -> Spans:
    part, place, first = _new_characters(b, old, new)
    origin = b.op("Add", first, rule(b, place, b.op("Gather", old, part), b.op("Gather", new, part)))
    return reaching(b, _counted(b, spans, old), origin, origin)


def merged(b: Builder, spans: Spans, old: ir.Value, new: ir.Value, is_merged: ir.Value) -> Spans:
    """Each new character of a part that `is_merged` stands for all of it. Other parts are unchanged."""
    part, place, first = _new_characters(b, old, new)
    whole, last = b.op("Gather", is_merged, part), b.op("Sub", b.op("Gather", old, part), 1)
    firsts, lasts = (b.op("Add", first, b.op("Where", whole, end, place)) for end in (0, last))
    return reaching(b, _counted(b, spans, old), firsts, lasts)


def reaching(b: Builder, spans: Spans, firsts: ir.Value, lasts: ir.Value) -> Spans:
    return Spans(b.op("Gather", spans.starts, firsts), b.op("Gather", spans.ends, lasts))


def of_tokens(b: Builder, text: Text, begun: ir.Value, continues: ir.Value | int = 0) -> Spans:
    """From how many characters of `text` begin in each token, and whether it starts inside one."""
    assert text.spans
    counts = b.op("Equal", strings.label(b, strings.characters(b, text.string), {ESCAPE: 1}, default=0), 0)
    spans = _counted(b, Spans(*(b.op("Compress", side, counts) for side in text.spans)), begun)
    ends = b.op("CumSum", begun, 0)
    return reaching(b, spans, b.op("Sub", b.op("Sub", ends, begun), continues), b.op("Sub", ends, 1))


def as_offsets(b: Builder, spans: Spans) -> ir.Value:
    """A prompt's places are negative, and become 0."""
    return b.larger(b.op("Concat", column(b, spans.starts), column(b, spans.ends), axis=1), 0)


def _counted(b: Builder, spans: Spans, lengths: ir.Value) -> Spans:
    """Counts that differ would move every later offset, so this fails on them."""
    return Spans(b.op("Reshape", spans.starts, b.op("ReduceSum", lengths)), spans.ends)


def _new_characters(b: Builder, old: ir.Value, new: ir.Value) -> tuple[ir.Value, ir.Value, ir.Value]:
    """For each: its part, its place in that, and where the part began before."""
    stays = b.op("Greater", new, 0)
    parts = b.op("Compress", b.op("Range", 0, b.op("Size", new), 1), stays)
    part = b.op("Gather", parts, repeat(b, b.op("Compress", new, stays)))
    began, begins = (b.op("Gather", b.op("CumSum", lengths, 0, exclusive=1), part) for lengths in (old, new))
    return part, b.op("Sub", b.op("Range", 0, b.op("Size", part), 1), begins), began
