"""The source's normaliser as string ops."""

from collections.abc import Callable
from itertools import groupby

from engine import Json
from steps.onnx.builder import Builder
from steps.text.classes import DEBERTA_SPACES
from steps.text.components import stages
from steps.text.graph import composition, edits, graphemes, probing, strings
from steps.text.graph.alignment import Text
from steps.text.graph.components import unsupported
from steps.text.graph.reserved import escape
from steps.text.graph.strings import SPACES

_BY_CHARACTER = ("BertNormalizer", "Lowercase", "Nmt", "StripAccents", "NFD", "NFKD")
# Other patterns may mean something else to RE2, or run over a mark.
_RUNS = {" {2,}": " {2,}", " +": " +", r"\s+": f"[{SPACES}]+"}


def works_by_character(normalizer: Json | None) -> bool:
    """Whether what becomes of a character never depends on its neighbours."""
    found = stages(normalizer)
    kinds = [stage["type"] for stage in found]
    for index, kind in enumerate(kinds):
        # Decomposing also sorts the accents, which makes no difference only if they are then removed.
        if kind in ("NFD", "NFKD") and "StripAccents" not in kinds[index:]:
            raise unsupported(f"the normaliser {kind} without StripAccents after it")
    return all(kind in _BY_CHARACTER for kind in kinds)


def normalize(b: Builder, text: Text, normalizer: Json | None) -> Text:
    for by_character, group in groupby(stages(normalizer), lambda stage: stage["type"] in _BY_CHARACTER):
        if by_character:
            sequence = {"type": "Sequence", "normalizers": list(group)}
            works_by_character(sequence)
            text = edits.change_characters(b, text, probing.changes(sequence))
            continue
        for stage in group:
            if stage["type"] not in _IN_CONTEXT:
                raise unsupported("the normaliser", stage)
            text = _IN_CONTEXT[stage["type"]](b, text, stage)
    return text


def _strip(b: Builder, text: Text, stage: Json) -> Text:
    return edits.strip(b, text, SPACES, left=stage["strip_left"], right=stage["strip_right"])


def _prepend(b: Builder, text: Text, stage: Json) -> Text:
    return edits.prefix(b, text, stage["prepend"])


def _replace(b: Builder, text: Text, stage: Json) -> Text:
    pattern, new = stage["pattern"].get("Regex", {}).get("pattern"), stage["content"]
    if old := stage["pattern"].get("String"):
        return edits.replace(b, text, strings.literal(escape(old)), edits.verbatim(new))
    if pattern in _RUNS:
        return edits.replace_runs(b, text, _RUNS[pattern], escape(new))
    if pattern == DEBERTA_SPACES:
        return edits.replace(b, text, rf"[{SPACES}]{{2,}}|[\n\r\t]", edits.verbatim(new))
    raise unsupported("the normaliser", stage)


_IN_CONTEXT: dict[str, Callable[[Builder, Text, Json], Text]] = {
    "NFC": composition.normalize,
    "NFKC": composition.normalize,
    "Precompiled": graphemes.normalize,
    "Prepend": _prepend,
    "Replace": _replace,
    "Strip": _strip,
}
