"""Finds special tokens and added words in the text, before it is split into words."""

from collections.abc import Callable

import onnx_ir as ir

from engine import Json
from steps.onnx.builder import Builder
from steps.text.graph import alignment, edits, probing, prompts, strings
from steps.text.graph.alignment import Text
from steps.text.graph.components import unsupported
from steps.text.graph.reserved import CLOSE, EDGE_ID, MARK, MARK_ID, OPEN, escape
from steps.text.graph.strings import SPACES
from steps.text.graph.tensors import fill
from steps.text.source import FINAL_SIGMA, SourceTokenizer

# What Python's str.strip removes.
_STRIPPED = rf"{SPACES}\x1c-\x1f"


def spellings(spec: Json, *, normalized: bool) -> dict[str, Json]:
    """The tokens that are looked for before normalising, or those after, by what they look like then."""
    tokens = [token for token in spec["added_tokens"] if token["normalized"] == normalized]
    for token in tokens:
        if token["single_word"]:
            raise unsupported(f'single_word on the added token "{token["content"]}"')
    contents = [token["content"] for token in tokens]
    if normalized and tokens:
        contents = probing.normalize(spec["normalizer"], contents)
    spaced = [content for content in contents if content[:1].isspace()]
    if spaced and any(token["rstrip"] for token in tokens):
        raise unsupported(f"the added token {spaced[0]!r}, whose white space another's rstrip would take")
    return {
        content: token for content, token in reversed(list(zip(contents, tokens, strict=True))) if content
    }


def mark(
    b: Builder,
    rows: ir.Value,
    source: SourceTokenizer,
    normalize: Callable[[Text], Text],
    *,
    traced: bool = False,
) -> tuple[Text, ir.Value]:
    """`rows` as one normalised string with a mark for each edge and added token, and the marks' ids."""
    spec, string = source.spec, prompts.in_marked(b, strings.flatten(b, rows), source)
    text = alignment.traced(b, string, source) if traced else Text(string)
    if source.spaces_start:
        text = edits.prefix(b, text, " ", unless=_STRIPPED)
    if source.lowers:
        text = Text(with_final_sigmas(b, text.string), text.spans)
        text = edits.change_characters(b, text, probing.changes({"type": "Lowercase"}))
    if source.strips:
        text = edits.strip(b, text, _STRIPPED)
    text, ids = _mark(b, text, spellings(spec, normalized=False), EDGE_ID, trims=source.trims_offsets)
    text = normalize(text)
    if tokens := spellings(spec, normalized=True):
        text, more = _mark(b, text, tokens, MARK_ID, trims=source.trims_offsets)
        ids = fill_marks(b, more, ids)
    return text, ids


def with_final_sigmas(b: Builder, texts: ir.Value) -> ir.Value:
    for pattern, replacement in FINAL_SIGMA:
        texts = strings.replace(b, texts, pattern, replacement)
    return texts


def fill_marks(b: Builder, ids: ir.Value, mark_ids: ir.Value) -> ir.Value:
    return fill(b, ids, MARK_ID, mark_ids)


def _mark(
    b: Builder, text: Text, tokens: dict[str, Json], mark_id: int, *, trims: bool
) -> tuple[Text, ir.Value]:
    spelled = {MARK: {"id": mark_id, "lstrip": False, "rstrip": False}}
    spelled |= {escape(content): token for content, token in tokens.items()}
    # A token that takes in the white space beside it leaves a sign on that side of its mark.
    marks = {old: OPEN * token["lstrip"] + MARK + CLOSE * token["rstrip"] for old, token in spelled.items()}
    text, which = edits.substitute(b, text, marks)
    if set(marks.values()) != {MARK}:
        before, after = f"[{SPACES}]*{OPEN}", f"{CLOSE}[{SPACES}]*"
        if text.spans and not trims:  # The token's offsets then take in that white space too.
            text = edits.replace(b, text, f"(?:{before})?{MARK}(?:{after})?", MARK, rule=None)
        else:
            text = edits.replace_runs(b, text, f"{before}|{after}", "")
    return text, b.op("Gather", [token["id"] for token in spelled.values()], which)
