"""Finds special tokens and added words in the text, before it is split into words."""

from dataclasses import dataclass

import onnx_ir as ir

from engine import Json
from steps.onnx.builder import Builder
from steps.text.graph import probing, strings
from steps.text.graph.components import unsupported
from steps.text.graph.reserved import CLOSE, EDGE_ID, MARK, MARK_ID, OPEN, escape
from steps.text.graph.strings import SPACES
from steps.text.graph.tensors import flat


@dataclass(frozen=True)
class Marked:
    text: ir.Value
    ids: ir.Value
    """What each mark in the text stands for, in order."""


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


def mark_raw(b: Builder, text: ir.Value, tokens: dict[str, Json]) -> Marked:
    """The first search, when the only marks are the rows' edges."""
    return _mark(b, text, tokens, EDGE_ID)


def mark_more(b: Builder, marked: Marked, tokens: dict[str, Json]) -> Marked:
    if not tokens:
        return marked
    found = _mark(b, marked.text, tokens, MARK_ID)
    return Marked(found.text, fill_marks(b, found.ids, marked.ids))


def fill_marks(b: Builder, ids: ir.Value, mark_ids: ir.Value) -> ir.Value:
    places = flat(b, b.op("NonZero", b.op("Equal", ids, MARK_ID)))
    return b.op("ScatterElements", ids, places, mark_ids)


def _mark(b: Builder, text: ir.Value, tokens: dict[str, Json], mark_id: int) -> Marked:
    spelled = {MARK: {"id": mark_id, "lstrip": False, "rstrip": False}}
    spelled |= {escape(content): token for content, token in tokens.items()}
    parts = strings.split(b, text, _any_of(list(spelled)))
    which = strings.label(b, parts, {content: index for index, content in enumerate(spelled)}, default=-1)
    found = b.op("Greater", which, -1)
    # A token that takes in the white space beside it leaves a sign on that side of its mark.
    marks = [OPEN * token["lstrip"] + MARK + CLOSE * token["rstrip"] for token in spelled.values()]
    text = strings.join(b, b.op("Where", found, b.op("Gather", strings.constant(b, *marks), which), parts))
    if set(marks) != {MARK}:
        text = strings.replace(b, text, f"[{SPACES}]*{OPEN}|{CLOSE}[{SPACES}]*", "")
    ids = b.op("Gather", [token["id"] for token in spelled.values()], b.op("Compress", which, found))
    return Marked(text, ids)


def _any_of(texts: list[str]) -> str:
    """A pattern in which the longest text wins."""
    return "|".join(map(strings.literal, sorted(texts, key=lambda text: (-len(text), text))))
