"""The offsets of BPE's tokens, of which several may share the bytes of one character."""

import re

import onnx_ir as ir

from engine import Json
from steps.onnx.builder import Builder
from steps.text.graph import alignment, edits, probing, strings
from steps.text.graph.alignment import Spans, Text
from steps.text.graph.reserved import EDGE_ID, ESCAPES, escape
from steps.text.graph.tensors import look_up, previous
from steps.text.source import SourceTokenizer

_BYTE_TOKEN = re.compile("<0x([0-9A-F]{2})>")
_SPACE = "Ġ"


def locate(b: Builder, text: Text, ids: ir.Value, model: Json) -> Spans | None:
    if not text.spans:
        return None
    vocab, alphabet = model["vocab"], probing.byte_alphabet()
    bytes_of = {char: byte for byte, char in enumerate(alphabet)}
    # The last entry is a mark's.
    spelled = [b"?"] * (max(vocab.values()) + 2)
    for token, index in vocab.items():
        if model.get("byte_level"):
            spelled[index] = bytes(bytes_of.get(char, 0) for char in token)
        else:
            byte = _BYTE_TOKEN.fullmatch(token)
            spelled[index] = bytes.fromhex(byte[1]) if byte else token.encode()
    if model.get("byte_level"):
        text = _without(b, text, {byte for char, byte in bytes_of.items() if char not in vocab})
    begun = [sum(not _continues(byte) for byte in token) for token in spelled]
    inside = [int(any(map(_continues, token[:1]))) for token in spelled]
    return alignment.of_tokens(b, text, look_up(b, begun, ids), look_up(b, inside, ids))


def trimmed(b: Builder, spans: Spans, ids: ir.Value, source: SourceTokenizer) -> Spans:
    """Without the spaces at a token's ends, as RoBERTa's are."""
    leading, trailing = ([0] * (source.vocab_size - EDGE_ID) for _ in range(2))
    for token, index in source.ids.items():
        spaced = token.replace(_SPACE, " ")
        leading[index], trailing[index] = len(token) - len(spaced.lstrip()), len(token) - len(spaced.rstrip())
    skipped = look_up(b, leading, ids)
    if source.keeps_first_space:  # The library takes it for one that it added itself.
        is_first = b.op("Or", b.op("Equal", previous(b, ids, 0), EDGE_ID), b.op("Equal", spans.starts, 0))
        skipped = b.op("Where", b.op("And", is_first, b.op("Equal", skipped, 1)), 0, skipped)
    starts = b.smaller(b.op("Add", spans.starts, skipped), spans.ends)
    return Spans(starts, b.larger(b.op("Sub", spans.ends, look_up(b, trailing, ids)), starts))


def _continues(byte: int) -> bool:
    return 0x80 <= byte < 0xC0


def _without(b: Builder, text: Text, lacking: set[int]) -> Text:
    """A character whose first byte has no token begins in none."""
    points = (point for point in range(0x110000) if not 0xD800 <= point < 0xE000)
    starts = {byte for byte in lacking if byte < 0x80 or 0xC2 <= byte < 0xF5}
    lost = {chr(point) for point in points if chr(point).encode()[0] in starts} if starts else set()
    patterns = [strings.literal(escape(char)) for char in sorted(lost & ESCAPES.keys())]
    if lost := lost - {*"".join([*ESCAPES, *ESCAPES.values()])}:
        patterns.append(f"[{strings.ranges(lost)}]")
    return edits.replace_runs(b, text, "|".join(patterns), "") if patterns else text
