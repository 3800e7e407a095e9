"""WordPiece, by one of two routes to the same SentencePiece model.

Any tokenizer can go the way of the other families: one escaped string, in which added tokens become marks.
BERT's usual settings allow a much cheaper one, where the model's own table finds the added tokens.
"""

import re

import onnx_ir as ir

from engine import Json
from steps.attach_tokenizer import added_tokens, normalizers, probing, strings
from steps.attach_tokenizer.added_tokens import Marked
from steps.attach_tokenizer.builder import TextBuilder
from steps.attach_tokenizer.components import stages, unsupported
from steps.attach_tokenizer.reserved import MARK, MARK_ID, SPARE_ESCAPE
from steps.attach_tokenizer.wordpiece.matching import ESCAPES, Matcher, match
from steps.common.tokenizer.sentencepiece import WORD_START

# Those that treat a character the same wherever it stands, and the settings that this takes.
_PRE_TOKENIZERS: dict[str, Json] = {
    "BertPreTokenizer": {},
    "WhitespaceSplit": {},
    "Punctuation": {"behavior": "Isolated"},
    "Digits": {"individual_digits": True},
}
_STRANGER = "\uffff"
_FILLER = "\x01"
# Without white space, `lstrip` and `rstrip` change nothing. SentencePiece has room for 32 rules at one place.
_PLAIN_TOKEN = re.compile("[!-~]{1,31}")


def tokenize(b: TextBuilder, rows: ir.Value, spec: Json) -> ir.Value:
    model, normalizer, breaks = spec["model"], spec["normalizer"], _word_breaks(spec)
    raw, normalized = (added_tokens.spellings(spec, normalized=flag) for flag in (False, True))
    known = {" ", *"".join(model["vocab"]), *"".join(normalized)}
    by_character = normalizers.works_by_character(normalizer)
    changes = (
        _respell(probing.changes(normalizer), known | breaks.keys()) if normalizer and by_character else {}
    )
    one_pass = by_character and not normalized and not _changes_its_own_output(changes, known)
    if one_pass and _takes_raw_rows(raw, changes, breaks):
        return _from_raw_rows(b, rows, Matcher(model, changes, breaks), raw)

    marked = added_tokens.mark_raw(b, strings.flatten(b, rows), raw)
    text = marked.text
    if not by_character:
        text = normalizers.normalize(b, text, normalizer)
    elif changes and not one_pass:
        text, changes = strings.rewrite(b, text, strings.escaped_rules(changes)), {}
    marked = added_tokens.mark_more(b, Marked(text, marked.ids), normalized)
    text = strings.replace(b, marked.text, WORD_START, SPARE_ESCAPE)
    ids = match(b, text, Matcher(model, changes, breaks), {MARK: MARK_ID}, raw_rows=False)
    return added_tokens.fill_marks(b, ids, marked.ids)


def _takes_raw_rows(added: dict[str, Json], changes: dict[str, str], breaks: dict[str, str]) -> bool:
    """Pieces are looked for before the table is, so none may hold an added token's first character."""
    return changes.get("\0") == changes.get(_FILLER) == "" and all(
        _PLAIN_TOKEN.fullmatch(token) and token[0] in breaks for token in added
    )


def _from_raw_rows(b: TextBuilder, rows: ir.Value, matcher: Matcher, added: dict[str, Json]) -> ir.Value:
    # The filler, which the normaliser deletes, takes the place of NUL. It also follows each character that
    # pieces are spelled with and texts must not be, so that no piece matches there.
    special = "".join(map(strings.literal, ESCAPES))
    parts = strings.matches(b, rows, f"[^{special}]+|[^\\x00]")
    texts = strings.join(b, parts, _FILLER, axis=1)
    return match(b, texts, matcher, {text: token["id"] for text, token in added.items()}, raw_rows=True)


def _respell(changes: dict[str, str], kept: set[str]) -> dict[str, str]:
    """Characters that no token holds are all alike. Spelling them the same keeps the tables small."""
    if _STRANGER in kept:
        return changes
    same = dict.fromkeys(map(ord, set("".join(changes.values())) - kept), _STRANGER)
    return {old: new and new.translate(same) for old, new in changes.items()}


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


def _changes_its_own_output(changes: dict[str, str], known: set[str]) -> bool:
    """If so, pieces cannot be matched in the same pass: SentencePiece looks for them before its table too."""
    produced = known.intersection("".join(changes.values()))
    return any(changes.get(char, char).strip() != char.strip() for char in produced)
