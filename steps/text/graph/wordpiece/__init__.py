"""WordPiece, by one of two routes to the same SentencePiece model.

Any tokenizer can go the way of the other families: one escaped string, in which added tokens become marks.
BERT's usual settings allow a much cheaper one, where the model's own table finds the added tokens.
"""

import re

import onnx_ir as ir

from engine import Json
from steps.onnx.builder import Builder
from steps.text.components import stages
from steps.text.forms import SYMBOL_SPLIT, UNASSIGNED
from steps.text.graph import added_tokens, edits, normalizers, probing, prompts, strings
from steps.text.graph.alignment import Text
from steps.text.graph.components import no_offsets, unsupported
from steps.text.graph.offsets import Pieces
from steps.text.graph.reserved import ESCAPES, MARK, MARK_ID
from steps.text.graph.wordpiece import widths
from steps.text.graph.wordpiece.matching import Matcher, match
from steps.text.source import SourceTokenizer

# Those that treat a character the same wherever it stands, and the settings that this takes.
_PRE_TOKENIZERS: dict[str, Json] = {
    "BertPreTokenizer": {},
    "WhitespaceSplit": {},
    "Punctuation": {"behavior": "Isolated"},
    "Digits": {"individual_digits": True},
    "Split": SYMBOL_SPLIT,
}
_STRANGER = "\uffff"
_FILLER = "\x01"
"""Serves where the normaliser deletes it, and NUL too."""
# Without white space, `lstrip` and `rstrip` change nothing. SentencePiece has room for 32 rules at one place.
_PLAIN = re.compile("[!-~]{1,31}")


def tokenize(b: Builder, rows: ir.Value, source: SourceTokenizer, *, offsets: bool) -> Pieces:
    spec, dropped = source.spec, ""
    if stages(spec["normalizer"])[:1] == [UNASSIGNED]:  # As rules, they would treble the time of a build.
        spec = spec | {"normalizer": {"type": "Sequence", "normalizers": stages(spec["normalizer"])[1:]}}
        dropped = strings.ranges(probing.matching(r"\p{Cn}")) + r"\x{40000}-\x{dffff}"
    model, normalizer, breaks = spec["model"], spec["normalizer"], _word_breaks(spec)
    raw, normalized = (added_tokens.spellings(spec, normalized=flag) for flag in (False, True))
    known = {" ", *"".join(model["vocab"]), *"".join(normalized)}
    by_character = normalizers.works_by_character(normalizer)
    changes = (
        _respell(probing.changes(normalizer), known | breaks.keys()) if normalizer and by_character else {}
    )
    if offsets and not by_character:
        raise no_offsets("WordPiece after a normaliser that looks at a character's neighbours")

    def placed(ids: ir.Value, taken: ir.Value) -> Pieces:
        if not offsets:
            return Pieces(ids)
        table = widths.of_characters(changes, breaks, drops_unassigned=bool(dropped))
        return Pieces(ids, widths.locate(b, rows, source, table, ids, taken))

    if source.lowers:  # No token with a capital is found, and the others only on the longer route.
        raw = {text: token for text, token in raw.items() if text == text.lower()}
    is_plain = not (normalized or (source.lowers and raw)) and all(map(_PLAIN.fullmatch, raw))
    # Stripping changes nothing here: white space is dropped or parts words.
    if is_plain and prompts.suits_rows(source) and changes.get("\0") == changes.get(_FILLER) == "":
        added = {text: token["id"] for text, token in raw.items()}
        texts = prompts.in_rows(b, _without_nul(b, rows, dropped), source)
        if source.lowers:
            texts = added_tokens.with_final_sigmas(b, texts)
        return placed(*match(b, texts, Matcher(model, changes, breaks, added, offsets), raw_rows=True))

    def normalize(text: Text) -> Text:
        if not by_character:
            return normalizers.normalize(b, text, normalizer)
        return edits.change_characters(b, text, changes) if changes and normalized else text

    texts = rows
    if dropped:  # The last row stays empty, without fillers for padding, so that the string ends with a mark.
        filled = b.op("Slice", _without_nul(b, rows, dropped), [0], [-1])
        texts = b.op("Concat", filled, strings.constant(b, ""), axis=0)
    text, marks = added_tokens.mark(b, texts, source, normalize)
    matcher = Matcher(model, {} if normalized else changes, breaks, {MARK: MARK_ID}, offsets)
    ids, taken = match(b, text.string, matcher, raw_rows=False)
    return placed(added_tokens.fill_marks(b, ids, marks), taken)


def _without_nul(b: Builder, rows: ir.Value, dropped: str) -> ir.Value:
    """The filler replaces NUL and `dropped`, and parts reserved characters from others so no piece fits."""
    special = "".join(map(strings.literal, ESCAPES))
    return strings.join(
        b, strings.matches(b, rows, f"[^{special}{dropped}]+|[^\\x00{dropped}]"), _FILLER, axis=1
    )


def _respell(changes: dict[str, str], kept: set[str]) -> dict[str, str]:
    """Characters that no token holds are all alike. Spelling them the same keeps the tables small."""
    if _STRANGER in kept:
        return changes
    strangers = f"[^{re.escape(''.join(sorted(kept)))}{MARK}]"
    results = re.sub(strangers, _STRANGER, MARK.join(changes.values()))
    return dict(zip(changes, results.split(MARK), strict=False))


def _word_breaks(spec: Json) -> dict[str, str]:
    if spec["piece_normalizer"]:
        raise unsupported("WordPiece after the pre-tokenizer", spec["piece_normalizer"])
    for stage in stages(spec["pre_tokenizer"]):
        needed = _PRE_TOKENIZERS.get(stage["type"])
        if needed is None or not needed.items() <= stage.items():
            raise unsupported("WordPiece after the pre-tokenizer", stage)
    breaks = probing.word_breaks(spec["pre_tokenizer"])
    if breaks.get(" ") != " ":
        raise unsupported("WordPiece without a pre-tokenizer that splits at spaces")
    return breaks
