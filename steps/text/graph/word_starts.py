"""The Metaspace pre-tokenizer, which writes ▁ for a space and before a text."""

import onnx_ir as ir

from engine import Json
from steps.onnx.builder import Builder
from steps.text.graph import alignment, edits, strings
from steps.text.graph.alignment import Text
from steps.text.graph.components import unsupported
from steps.text.graph.reserved import EDGE_ID, MARK
from steps.text.sentencepiece import WORD_START

WORDS = f"{WORD_START}?[^{WORD_START}{MARK}]+|{WORD_START}|{MARK}"


def add(b: Builder, text: Text, marks: ir.Value, metaspace: Json | None) -> Text:
    if not metaspace:
        return text
    if not {"replacement": WORD_START, "whitespace_match": "only_space"}.items() <= metaspace.items():
        raise unsupported("the pre-tokenizer", metaspace)
    text = Text(strings.replace(b, text.string, " ", WORD_START), text.spans)
    if metaspace["prepend"] != "first":
        return (
            edits.prefix(b, text, WORD_START, unless=WORD_START) if metaspace["prepend"] == "always" else text
        )
    parts = strings.find_all(b, text.string, f"{MARK}[^{MARK}]*")
    started = strings.replace(b, parts, f"^{MARK}([^{WORD_START}])", rf"{MARK}{WORD_START}\1")
    results = b.op("Where", b.op("Equal", marks, EDGE_ID), started, parts)
    old, new = strings.lengths(b, parts), strings.lengths(b, results)
    return Text(
        strings.join(b, results), text.spans and alignment.moved(b, text.spans, old, new, alignment.prefixed)
    )
