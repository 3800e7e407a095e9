"""What follows the framing of a row: a wording's ending, a filler, and the masks that some tasks take."""

from dataclasses import replace

import onnx_ir as ir

from steps.onnx.builder import Builder
from steps.text.graph import strings
from steps.text.graph.framing import Frame
from steps.text.graph.tensors import END
from steps.text.source import SourceTokenizer


def complete(
    b: Builder, tokens: Frame, source: SourceTokenizer, max_length: int
) -> tuple[Frame, dict[str, ir.Value]]:
    """The tokens, and the further masks by role."""
    key_mask = tokens.mask
    if source.ending:
        place = b.op("Sub", tokens.columns, max_length - len(source.ending))
        is_full = b.op("Equal", _lengths(b, tokens.mask), max_length)
        ending = b.op("Gather", source.ending, b.larger(place, 0))
        is_ending = b.op("And", is_full, b.op("Greater", place, -1))
        tokens = replace(tokens, ids=b.op("Where", is_ending, ending, tokens.ids))
    if source.filler is not None:
        ids = b.op("Where", b.op("Equal", tokens.mask, 0), source.filler, tokens.ids)
        tokens = replace(tokens, ids=ids, mask=b.op("Expand", 1, b.op("Shape", ids)))
    counted = b.op("Where", b.op("Less", tokens.columns, source.prompt_length), 0, tokens.mask)
    if source.skipped:
        counted = b.op(
            "Mul", counted, strings.label(b, tokens.ids, dict.fromkeys(source.skipped, 0), default=1)
        )
    return tokens, {"output_mask": counted, "key_mask": tokens.mask if source.filler_is_seen else key_mask}


def _lengths(b: Builder, mask: ir.Value) -> ir.Value:
    """Without ReduceSum, whose form depends on the core's opset."""
    return b.op("Slice", b.op("CumSum", mask, 1), [-1], [END], [1])
