"""WordPiece's offsets. Its unit is a normalised character that is in a word."""

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray

from steps.onnx.builder import Builder
from steps.text.graph import added_tokens, offsets, probing, strings
from steps.text.graph.components import no_offsets
from steps.text.source import SourceTokenizer


def of_characters(
    changes: dict[str, str], breaks: dict[str, str], *, drops_unassigned: bool
) -> NDArray[np.int64]:
    spaces = {char: char for char, result in breaks.items() if result == " "}
    table = offsets.width_table(spaces | changes, lambda result: sum(char not in spaces for char in result))
    if drops_unassigned:
        table[list(map(ord, probing.matching(r"\p{Cn}")))] = table[0x40000:0xE0000] = 0
    return table


def locate(
    b: Builder,
    rows: ir.Value,
    source: SourceTokenizer,
    table: NDArray[np.int64],
    ids: ir.Value,
    taken: ir.Value,
) -> ir.Value:
    """`taken` is 0 for an added token, which takes what its own characters give."""
    if source.strips and table[0x1C:0x20].any():
        raise no_offsets("a normaliser that keeps the control characters which stripping removes")
    added = {}
    for normalized in (False, True):
        for token in added_tokens.spellings(source.spec, normalized=normalized).values():
            widths = table[list(map(ord, token["content"]))]
            if not (widths[0] and widths[-1]):
                raise no_offsets(
                    f"the added token {token['content']!r}, whose first or last character is dropped"
                )
            added[token["id"]] = int(widths.sum())
    if added:
        taken = b.op("Where", b.op("Equal", taken, 0), strings.label(b, ids, added, default=0), taken)
    text = offsets.characters(b, rows, source)
    return offsets.locate(b, text, offsets.by_code_point(b, table, text.points), ids, taken)
