"""The way back from tokens to the characters of the caller's text.

The string ops do not say what became of a character, so the way back is found by counting. A tokenizer's
model chooses a unit that its normaliser and its splitting neither reorder nor lose, such as a character that
is no white space, or a byte. It says how many units each of the caller's `characters` gives, and how many
each token takes. `locate` lays the two counts side by side.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray

from steps.onnx.builder import Builder
from steps.text.graph import prompts, strings
from steps.text.graph.reserved import EDGE_ID, ESCAPES, MARK
from steps.text.graph.tensors import as_int64, column, flat, look_up, previous, repeat
from steps.text.source import SourceTokenizer

_CODE_POINTS = 0x110000
_PAGE = 128
_EDGE = 0xD800
"""Stands for a row's edge among code points. It is half of a surrogate pair, which no text holds."""


class Pieces(NamedTuple):
    """What a tokenizer's model makes of a batch."""

    ids: ir.Value
    """Of all rows in one vector, with `EDGE_ID` before each row."""
    offsets: ir.Value | None = None
    """`[ids, 2]`, if they were asked for: each token's start and end in its row. An edge's are never read."""


class Characters(NamedTuple):
    """Those of all rows in one vector, with an edge before each row, as among the ids."""

    points: ir.Value
    places: ir.Value
    """Each one's index in the caller's text. A prompt's characters are among them, with negative ones."""
    is_edge: ir.Value


def characters(b: Builder, rows: ir.Value, source: SourceTokenizer) -> Characters:
    points = _decoded(b, prompts.in_marked(b, strings.flatten(b, rows), source))
    points = b.op("Where", b.op("Equal", points, ord(MARK)), _EDGE, points)
    # An escape is a sign, and then a character that says which one was meant.
    sign, first = map(ord, next(iter(ESCAPES.values())))
    is_sign = b.op("Equal", points, sign)
    is_escaped = b.op("Equal", previous(b, points, 0), sign)
    meant = look_up(b, list(map(ord, ESCAPES)), b.op("Where", is_escaped, b.op("Sub", points, first), 0))
    points = b.op("Compress", b.op("Where", is_escaped, meant, points), b.op("Not", is_sign))

    is_edge = b.op("Equal", points, _EDGE)
    return Characters(points, places_in_rows(b, is_edge, source), is_edge)


def places_in_rows(b: Builder, is_edge: ir.Value, source: SourceTokenizer) -> ir.Value:
    indices = b.op("Range", 0, b.op("Size", is_edge), 1)
    row_numbers = b.op("Sub", b.op("CumSum", as_int64(b, is_edge), 0), 1)
    edges = b.op("Gather", b.op("Compress", indices, is_edge), row_numbers)
    skipped: ir.Value | int = 1 + len(source.prompt)
    if source.is_paired:
        skipped = b.op("Gather", [1 + len(source.prompt), 1], b.op("Mod", row_numbers, 2))
    return b.op("Sub", indices, b.op("Add", edges, skipped))


def width_table(changes: Mapping[str, str], width: Callable[[str], int]) -> NDArray[np.int64]:
    """For each code point, the `width` of what `changes` make of it, or 1 if they do not name it."""
    table = np.ones(_CODE_POINTS, np.int64)
    widths = {result: width(result) for result in set(changes.values())}
    table[list(map(ord, changes))] = [widths[result] for result in changes.values()]
    return table


def by_code_point(b: Builder, table: NDArray[np.int64], points: ir.Value) -> ir.Value:
    """Pages of `table` that are alike are stored once."""
    pages, numbers = np.unique(table.reshape(-1, _PAGE), axis=0, return_inverse=True)
    page = look_up(b, numbers.ravel().tolist(), b.op("Div", points, _PAGE))
    places = b.op("Add", b.op("Mul", page, _PAGE), b.op("Mod", points, _PAGE))
    return look_up(b, pages.ravel().tolist(), places)


def locate(b: Builder, text: Characters, given: ir.Value, ids: ir.Value, taken: ir.Value) -> ir.Value:
    """The offsets of `ids`, from the units `given` by each character and `taken` by each token.

    A token runs from the character that gave its first unit to the one that gave its last, as in the
    `tokenizers` library. An edge counts as one unit, whatever is said of it. A prompt's tokens get 0, 0.
    """
    is_edge = b.op("Equal", ids, EDGE_ID)
    given, taken = b.op("Where", text.is_edge, 1, given), b.op("Where", is_edge, 1, taken)
    gives = b.op("Greater", given, 0)
    origins = b.op("Gather", b.op("Compress", text.places, gives), repeat(b, b.op("Compress", given, gives)))
    # Counts that differ would move every later offset, so this fails on them.
    origins = b.op("Reshape", origins, b.op("ReduceSum", taken))
    firsts = b.op("CumSum", taken, 0, exclusive=1)
    starts = b.op("Gather", origins, firsts)
    ends = b.op("Add", b.op("Gather", origins, b.op("Add", firsts, b.op("Sub", taken, 1))), 1)
    ends = b.op("Where", b.op("Equal", taken, 0), starts, ends)
    return b.larger(b.op("Concat", column(b, starts), column(b, ends), axis=1), 0)


def _decoded(b: Builder, text: ir.Value) -> ir.Value:
    """The code points of `text`, from its UTF-8."""
    # For each symbol, which is a byte and one: how many bytes follow if it starts a character, and its bits.
    follow = [0, *[0] * 0x80, *[-1] * 0x40, *[1] * 0x20, *[2] * 0x10, *[3] * 0x10]
    bits = [0, *range(0x80), *range(0x40), *range(0x20), *range(0x10), *range(0x10)]
    symbols = strings.to_symbols(b, text, {MARK: MARK})
    more, values = look_up(b, follow, symbols), look_up(b, bits, symbols)
    firsts = flat(b, b.op("NonZero", b.op("Greater", more, -1)))
    more, points = b.op("Gather", more, firsts), b.op("Gather", values, firsts)
    padded = b.op("Concat", values, [0, 0, 0], axis=0)
    for step in (1, 2, 3):
        longer = b.op("Add", b.op("Mul", points, 64), b.op("Gather", padded, b.op("Add", firsts, step)))
        points = b.op("Where", b.op("Less", more, step), points, longer)
    return points
