"""The normalisers NFC and NFKC, which no op has: decompose, sort the accents, and compose again.

A table of replacements decomposes. Characters that compose only when they touch, such as Hangul's jamo, are
then matched as one piece. Accents can come in any order and number, so tensor ops do the rest.
"""

from functools import partial
from itertools import accumulate, pairwise

import onnx_ir as ir

from engine import Json
from steps.onnx.builder import Builder
from steps.text.graph import alignment, edits, probing, strings
from steps.text.graph.alignment import Text
from steps.text.graph.tensors import as_int64, flat, look_up, previous

# Unicode gives each accent a class from 1 to 254, and sorts by it. These have the lowest and the highest.
_FIRST, _LAST = "\u0334", "\u0345"
_CLASSES = 256


def normalize(b: Builder, text: Text, stage: Json) -> Text:
    parts = probing.changes({"type": stage["type"].replace("C", "D")})
    results = dict(zip(parts, probing.normalize(stage, list(parts)), strict=True))
    composed = {parts[char]: char for char, result in results.items() if result == char}
    classes = _accent_classes(parts)
    later = {*classes, *(char for spelling in composed for char in spelling[1:])}
    joiners = later | {char for char, spelling in parts.items() if spelling[0] in later}
    changed = {char for char, result in results.items() if result != char}
    change = partial(_apply, b, parts=parts, composed=composed, classes=classes)
    return edits.only_at(b, text, change, changed, joiners=joiners, rule=alignment.composed)


def _apply(
    b: Builder, text: ir.Value, parts: dict[str, str], composed: dict[str, str], classes: dict[str, int]
) -> ir.Value:
    accented = [spelling for spelling in composed if spelling[-1] in classes]
    pieces = sorted({*classes, *composed, *(spelling[:-1] for spelling in accented)}.difference(accented))
    ids = strings.to_symbols(b, text, strings.escaped_rules(parts), pieces)

    number = {spelling: index for index, spelling in enumerate(pieces + accented, len(strings.BYTES))}
    table = [0] * len(strings.BYTES) + [classes.get(spelling, 0) for spelling in number]
    pairs = {number[whole[:-1]] * len(table) + number[whole[-1]]: number[whole] for whole in accented}
    ids = _sort(b, ids, table)
    for _ in range(max(sum(char in classes for char in spelling) for spelling in accented)):
        ids = _compose_once(b, ids, table, pairs)
    return strings.from_symbols(b, ids, [composed.get(spelling, spelling) for spelling in number])


def _accent_classes(parts: dict[str, str]) -> dict[str, int]:
    """Each accent's rank, from 1 on, as the library's sorting shows it."""

    def moved(texts: list[str]) -> list[bool]:
        return list(map(str.__ne__, texts, probing.normalize({"type": "NFD"}, texts)))

    marks = [mark for mark in probing.matching(r"\p{M}") if mark not in parts]
    sorts = zip(marks, moved([_LAST + mark + _FIRST for mark in marks]), strict=True)
    (accents,) = probing.normalize({"type": "NFD"}, ["".join(mark for mark, found in sorts if found)])
    rises = moved([later + earlier for earlier, later in pairwise(accents)])
    return dict(zip(accents, accumulate(rises, initial=1), strict=True))


def _sort(b: Builder, ids: ir.Value, table: list[int]) -> ir.Value:
    """Sort each run of accents by class. TopK keeps equal keys in their order."""
    classes = look_up(b, table, ids)
    runs = b.op("CumSum", b.op("Where", b.op("Equal", classes, 0), _CLASSES, 0), 0)
    _, order = b.ops("TopK", b.op("Add", runs, classes), b.op("Shape", ids), outputs=2, largest=0)
    return b.op("Gather", ids, order)


def _compose_once(b: Builder, ids: ir.Value, table: list[int], pairs: dict[int, int]) -> ir.Value:
    """Join each base to the first of its accents that fits, and that has none of its class before it."""
    classes = look_up(b, table, ids)
    is_base = b.op("Equal", classes, 0)
    base = b.op("Gather", flat(b, b.op("NonZero", is_base)), b.op("Sub", _count(b, is_base), 1))
    keys = b.op("Add", b.op("Mul", b.op("Gather", ids, base), len(table)), ids)
    results = strings.label(b, keys, pairs, default=0)
    free = b.op("Less", previous(b, classes, 0), classes)
    fits = b.op("And", free, b.op("Greater", results, 0))
    count = _count(b, fits)
    first = b.op("And", fits, b.op("Equal", b.op("Sub", count, b.op("Gather", count, base)), 1))
    ids = b.op("ScatterElements", ids, b.op("Compress", base, first), b.op("Compress", results, first))
    return b.op("Compress", ids, b.op("Not", first))


def _count(b: Builder, flags: ir.Value) -> ir.Value:
    """How many of `flags` are set, up to and including each place."""
    return b.op("CumSum", as_int64(b, flags), 0)
