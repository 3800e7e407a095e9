"""Makes overlapping windows of each row's last text. `steps.text.windows` states the rules."""

from typing import NamedTuple

import onnx_ir as ir

from steps.onnx.builder import Builder
from steps.text.graph.tensors import flat, repeat

Sides = dict[str, ir.Value]
"""A `[rows, 1]` tensor for the first text, "A", and for any second one, "B"."""


class Windows(NamedTuple):
    starts: Sides
    lengths: Sides
    """They fit in a row."""
    text_index: ir.Value
    kept: Sides
    """How many tokens of each text are in some window, with a row for each text."""


def windows(b: Builder, starts: Sides, lengths: Sides, room: int, stride: int, *, from_end: bool) -> Windows:
    """`room` is what the template leaves of a row."""
    starts, kept, last = dict(starts), dict(lengths), max(lengths)
    space: ir.Value | int = room
    step: ir.Value | int = room - stride
    if last == "B":
        first, second = lengths["A"], lengths["B"]
        is_too_long = b.op("Greater", first, b.op("Sub", room, b.smaller(second, stride + 1)))
        share = b.larger(b.op("Sub", room, second), (room - stride) // 2)
        kept["A"] = b.op("Where", is_too_long, share, first)
        if from_end:
            starts["A"] = b.op("Add", starts["A"], b.op("Sub", first, kept["A"]))
        space = b.op("Sub", room, kept["A"])
        step = b.larger(b.op("Sub", space, stride), 1)
    excess = b.larger(b.op("Sub", lengths[last], space), 0)
    counts = flat(b, b.op("Add", b.op("Div", b.op("Add", excess, b.op("Sub", step, 1)), step), 1))
    text_index = repeat(b, counts)

    def spread(value: ir.Value | int) -> ir.Value | int:
        return value if isinstance(value, int) else b.op("Gather", value, text_index)

    first_rows = spread(b.op("CumSum", counts, 0, exclusive=1))
    numbers = b.op("Sub", b.op("Range", 0, b.op("Size", text_index), 1), first_rows)
    passed = b.op("Mul", b.op("Reshape", numbers, [-1, 1]), spread(step))
    starts, sizes = (
        {side: b.op("Gather", each[side], text_index) for side in each} for each in (starts, kept)
    )
    left = b.op("Sub", sizes[last], passed)
    sizes[last] = b.smaller(left, spread(space))
    starts[last] = b.op("Add", starts[last], b.op("Sub", left, sizes[last]) if from_end else passed)
    return Windows(starts, sizes, text_index, kept)
