"""Cuts the batch's ids into rows, truncates them, adds the template's tokens and pads."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from steps.artifacts import TextInput
from steps.onnx.builder import Builder
from steps.text.graph.reserved import EDGE_ID
from steps.text.graph.tensors import END, as_int64, flat
from steps.text.graph.windows import windows
from steps.text.source import SourceTokenizer


@dataclass(frozen=True)
class Frame:
    """The first three are `[rows, sequence]`, and `columns` counts along the sequence."""

    ids: ir.Value
    mask: ir.Value
    type_ids: ir.Value
    columns: ir.Value
    arrange: Callable[[ir.Value], ir.Value]
    """Lays a pair of numbers for each id out as the ids are. The template's tokens and padding get zeros."""
    truncated: ir.Value
    text_index: ir.Value | None


def frame(b: Builder, ids: ir.Value, source: SourceTokenizer, text: TextInput, width: int | None) -> Frame:
    """`ids` holds each row, or each pair's two rows, between edges. `width` fixes the sequence axis."""
    edges = b.op("Reshape", b.op("NonZero", b.op("Equal", ids, EDGE_ID)), [-1, 1])
    starts, lengths = {}, {}
    sides = "AB" if text.pairs else "A"
    for index, side in enumerate(sides):
        starts[side] = b.op("Add", b.op("Slice", edges, [index], [-1], [0], [len(sides)]), 1)
        lengths[side] = b.op("Sub", b.op("Slice", edges, [index + 1], [END], [0], [len(sides)]), starts[side])
    whole, text_index = lengths, None
    if text.stride is not None:
        room, from_end = text.max_length - source.special_count(text.pairs), source.truncation_side == "left"
        starts, lengths, text_index, seen = windows(b, starts, lengths, room, text.stride, from_end=from_end)
    kept, total = _truncate(b, lengths, source, text)
    cut = [b.op("Less", (kept if text_index is None else seen)[side], whole[side]) for side in sides]
    truncated = flat(b, b.op("Or", *cut) if text.pairs else cut[0])
    if source.truncation_side == "left":
        starts = {side: b.op("Add", starts[side], b.op("Sub", lengths[side], kept[side])) for side in starts}
    longest = b.op("ReduceMax", total, keepdims=0)
    if not source.special_count(text.pairs):  # Most kernels refuse a batch without tokens.
        longest = b.larger(longest, 1)
    columns = b.op("Range", 0, width or longest, 1)

    # Each place gets an index into the pad id, the template's ids and `ids`, laid end to end. Each part of
    # the template claims all places from its start on, and the parts after it overwrite the excess.
    template = source.template(text.pairs)
    fixed = [source.pad_id, *(index for part in template for index in part.get("ids", ()))]
    indices: ir.Value | int = 0
    type_ids: ir.Value | int = template[0]["type_id"]
    cursor: ir.Value | int = 0
    used = 1
    for before, part in zip([None, *template], template, strict=False):
        length: ir.Value | int
        if "seq" in part:
            length = kept[part["seq"]]
            claimed = _add(b, columns, _add(b, starts[part["seq"]], _subtract(b, len(fixed), cursor)))
        else:
            length = len(part["ids"])
            claimed = used if length == 1 else _add(b, columns, _subtract(b, used, cursor))
            used += length
        earlier = b.op("Less", columns, cursor)
        indices = b.op("Where", earlier, indices, claimed) if before else claimed
        if before and before["type_id"] != part["type_id"]:
            type_ids = b.op("Where", earlier, type_ids, part["type_id"])
        cursor = _add(b, cursor, length)
    mask = as_int64(b, b.op("Less", columns, total))
    pool, places = b.op("Concat", fixed, ids, axis=0), b.op("Mul", indices, mask)
    padded = b.op("Gather", pool, places)

    def arrange(pairs: ir.Value) -> ir.Value:
        return b.op("Gather", b.op("Concat", np.zeros((len(fixed), 2), np.int64), pairs, axis=0), places)

    return Frame(padded, mask, b.op("Mul", type_ids, mask), columns, arrange, truncated, text_index)


def _truncate(
    b: Builder, lengths: dict[str, ir.Value], source: SourceTokenizer, text: TextInput
) -> tuple[dict[str, ir.Value], ir.Value]:
    """`[batch, 1]`: how many tokens each side keeps, and each row's length. The longer side is cut first."""
    first = lengths["A"]
    alone = b.smaller(first, text.max_length - source.special_count(pairs=False))
    alone_total = b.op("Add", alone, source.special_count(pairs=False))
    if not text.pairs:
        return {"A": alone}, alone_total
    second = lengths["B"]
    room = text.max_length - source.special_count(pairs=True)
    share: ir.Value | int = room - room // 2
    if not source.first_keeps_more:
        share = b.op("Where", b.op("Greater", first, second), share, room // 2)
    spare = b.op("Sub", room, second)
    kept_first = b.smaller(first, b.larger(spare, share))
    kept_second = b.smaller(second, b.op("Sub", room, kept_first))
    total = b.op("Add", b.op("Add", kept_first, kept_second), source.special_count(pairs=True))
    if source.skips_empty_pair:
        # The pair template starts with the single one, so a shorter row is all that it takes.
        single = b.op("Equal", second, 0)
        kept_first, total = (
            b.op("Where", single, alone, kept_first),
            b.op("Where", single, alone_total, total),
        )
    return {"A": kept_first, "B": kept_second}, total


def _add(b: Builder, x: ir.Value | int, y: ir.Value | int) -> ir.Value | int:
    """Makes no node for what is known already. Each costs microseconds in every call."""
    if isinstance(x, int) and isinstance(y, int):
        return x + y
    return x if y == 0 else y if x == 0 else b.op("Add", x, y)


def _subtract(b: Builder, x: int, y: ir.Value | int) -> ir.Value | int:
    return x - y if isinstance(y, int) else b.op("Sub", x, y)
