"""The source's normaliser as string ops."""

from collections.abc import Callable
from itertools import groupby

import onnx_ir as ir

from engine import Json
from steps.onnx.builder import Builder
from steps.text.classes import DEBERTA_SPACES
from steps.text.components import stages
from steps.text.graph import composition, graphemes, probing, strings
from steps.text.graph.components import unsupported
from steps.text.graph.reserved import MARK, escape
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


def normalize(b: Builder, text: ir.Value, normalizer: Json | None) -> ir.Value:
    for by_character, group in groupby(stages(normalizer), lambda stage: stage["type"] in _BY_CHARACTER):
        if by_character:
            sequence = {"type": "Sequence", "normalizers": list(group)}
            works_by_character(sequence)
            text = strings.change_characters(b, text, probing.changes(sequence))
            continue
        for stage in group:
            if stage["type"] not in _IN_CONTEXT:
                raise unsupported("the normaliser", stage)
            text = _IN_CONTEXT[stage["type"]](b, text, stage)
    return text


def _strip(b: Builder, text: ir.Value, stage: Json) -> ir.Value:
    return strings.strip(b, text, SPACES, left=stage["strip_left"], right=stage["strip_right"])


def _prepend(b: Builder, text: ir.Value, stage: Json) -> ir.Value:
    return strings.replace(b, text, f"{MARK}([^{MARK}])", rf"{MARK}{_as_replacement(stage['prepend'])}\1")


def _replace(b: Builder, text: ir.Value, stage: Json) -> ir.Value:
    pattern, new = stage["pattern"].get("Regex", {}).get("pattern"), stage["content"]
    if old := stage["pattern"].get("String"):
        return strings.replace(b, text, strings.literal(escape(old)), _as_replacement(new))
    if pattern in _RUNS:
        return strings.replace_runs(b, text, _RUNS[pattern], escape(new))
    if pattern == DEBERTA_SPACES:
        return strings.replace(b, text, rf"[{SPACES}]{{2,}}|[\n\r\t]", _as_replacement(new))
    raise unsupported("the normaliser", stage)


def _as_replacement(text: str) -> str:
    return escape(text).replace("\\", "\\\\")


_IN_CONTEXT: dict[str, Callable[[Builder, ir.Value, Json], ir.Value]] = {
    "NFC": composition.normalize,
    "NFKC": composition.normalize,
    "Precompiled": graphemes.normalize,
    "Prepend": _prepend,
    "Replace": _replace,
    "Strip": _strip,
}
