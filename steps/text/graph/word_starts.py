"""The Metaspace pre-tokenizer, which writes ▁ for a space and before a text."""

import onnx_ir as ir

from engine import Json
from steps.onnx.builder import Builder
from steps.text.graph import strings
from steps.text.graph.components import unsupported
from steps.text.graph.reserved import EDGE_ID, MARK
from steps.text.sentencepiece import WORD_START

WORDS = f"{WORD_START}?[^{WORD_START}{MARK}]+|{WORD_START}|{MARK}"


def add(b: Builder, text: ir.Value, marks: ir.Value, metaspace: Json | None) -> ir.Value:
    if not metaspace:
        return text
    if not {"replacement": WORD_START, "whitespace_match": "only_space"}.items() <= metaspace.items():
        raise unsupported("the pre-tokenizer", metaspace)
    text = strings.replace(b, text, " ", WORD_START)
    if metaspace["prepend"] == "never":
        return text
    parts = strings.find_all(b, text, f"{MARK}[^{MARK}]*")
    started = strings.replace(b, parts, f"^{MARK}([^{WORD_START}])", rf"{MARK}{WORD_START}\1")
    if metaspace["prepend"] == "first":
        started = b.op("Where", b.op("Equal", marks, EDGE_ID), started, parts)
    return strings.join(b, started)
