"""Rotary positions as onnxruntime's own operator."""

from collections.abc import Callable

import onnx_ir as ir

from steps.backends.shared import parts
from steps.backends.shared.writer import Writer
from steps.model.encoder import Rotary
from steps.onnx.builder import CONTRIB, Builder


def rotate(
    writer: Writer,
    b: Builder,
    x: ir.Value,
    heads: int,
    rotary: Rotary,
    flat: Callable[[ir.Value, bool], ir.Value],
) -> ir.Value:
    """`x` is [tokens, 1, heads * size], and `flat` gives each of those tokens its index.

    The operator looks its angles up in a table, and gets one with a row for each token.
    """

    def table() -> tuple[ir.Value, ...]:
        shared = writer.builder.within("rotary")
        positions = flat(*writer.indices(rotary.positions))
        rows = shared.unsqueeze(shared.op("Range", 0, shared.op("Size", positions), 1), 1)
        return rows, *parts.turns(shared, positions, rotary)

    turned = 2 * len(rotary.frequencies)
    inputs = x, *writer.once(rotary, table)
    return b.op("RotaryEmbedding", *inputs, domain=CONTRIB, num_heads=heads, rotary_embedding_dim=turned)
