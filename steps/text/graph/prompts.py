"""Adds a prompt or a wording to the texts, once NUL is escaped or gone, as no op joins past one."""

import onnx_ir as ir

from steps.onnx.builder import Builder
from steps.text.graph import strings
from steps.text.graph.reserved import MARK, escape
from steps.text.source import SourceTokenizer


def in_marked(b: Builder, text: ir.Value, source: SourceTokenizer) -> ir.Value:
    """`text` is escaped, and has a mark before each row."""
    if source.wording:
        *befores, after = (_verbatim(escape(part)) for part in source.wording)
        joined = "".join(f"{before}\\{group}" for group, before in enumerate(befores, start=1))
        return strings.replace(b, text, f"{MARK}([^{MARK}]*)" * len(befores), MARK + joined + after)
    if not source.prompt:
        return text
    row = f"([^{MARK}]*{MARK})" if source.is_paired else "()"
    return strings.replace(b, text, MARK + row, rf"{MARK}{_verbatim(escape(source.prompt))}\1")


def suits_rows(source: SourceTokenizer) -> bool:
    """Whether `in_rows` serves: all rows get the same, and it needs no escaping."""
    if source.wording:
        return False
    return not source.prompt or (not source.is_paired and "".join(source.prompt.split()).isprintable())


def in_rows(b: Builder, rows: ir.Value, source: SourceTokenizer) -> ir.Value:
    return strings.replace(b, rows, "^", _verbatim(source.prompt)) if source.prompt else rows


def _verbatim(replacement: str) -> str:
    return replacement.replace("\\", "\\\\")
