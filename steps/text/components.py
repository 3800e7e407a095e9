"""Parts of a tokenizer, as the library's current tokenizer.json writes them."""

from engine import Json
from steps.text.sentencepiece import WORD_START

WORD_START_SPLIT = {
    "type": "Split",
    "pattern": {"String": WORD_START},
    "behavior": "MergedWithNext",
    "invert": False,
}
SPACE_TO_WORD_START: Json = {"type": "Replace", "pattern": {"String": " "}, "content": WORD_START}


def blank_spec(**parts: object) -> Json:
    optional = ("normalizer", "piece_normalizer", "pre_tokenizer", "post_processor", "padding", "truncation")
    return {"version": "2.0", "added_tokens": [], **dict.fromkeys(optional), **parts}


def stages(component: Json | None) -> list[Json]:
    """A component's steps in order, with nested sequences unpacked."""
    if not component:
        return []
    if component["type"] != "Sequence":
        return [component]
    members = next(value for value in component.values() if isinstance(value, list))
    return [stage for member in members for stage in stages(member)]


def sequence(normalizers: list[Json]) -> Json | None:
    return {"type": "Sequence", "normalizers": normalizers} if normalizers else None


def regex(pattern: str) -> Json:
    return {"Regex": {"pattern": pattern, "syntax": "fancy_regex"}}


def replace(pattern: str, content: str) -> Json:
    return {"type": "Replace", "pattern": regex(pattern), "content": content}


def metaspace(prepend: str, spaces: str = "only_space") -> Json:
    return {"type": "Metaspace", "replacement": WORD_START, "prepend": prepend, "whitespace_match": spaces}
