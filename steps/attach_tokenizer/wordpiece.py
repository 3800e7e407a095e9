"""WordPiece, as a SentencePiece model of the CHAR type.

That type takes the longest user-defined piece at each place, which is WordPiece's rule. Its table of
replacements does the normalising and puts spaces around words. Tensor ops then turn each word that is too
long, or has a part that matched nothing, into one unknown token.
"""

from collections.abc import Iterator
from typing import NamedTuple

import onnx_ir as ir

from engine import Json
from steps.attach_tokenizer import added_tokens, normalizers, probing, strings
from steps.attach_tokenizer.added_tokens import Marked
from steps.attach_tokenizer.builder import Builder
from steps.attach_tokenizer.components import stages, unsupported
from steps.attach_tokenizer.reserved import ESCAPES, MARK, MARK_ID, SPARE_ESCAPE, UNKNOWN
from steps.common.tokenizer.sentencepiece import WORD_START, ModelType, PieceType

# Those that treat a character the same wherever it stands, and the settings that this takes.
_PRE_TOKENIZERS: dict[str, Json] = {
    "BertPreTokenizer": {},
    "WhitespaceSplit": {},
    "Punctuation": {"behavior": "Isolated"},
    "Digits": {"individual_digits": True},
}
# SentencePiece would take a ▁ in the text for the start of a word.
_ESCAPES = {**ESCAPES, WORD_START: SPARE_ESCAPE}
_TRANSLATION = str.maketrans(_ESCAPES)
_STRANGER = "\uffff"


class _Piece(NamedTuple):
    text: str
    id: int
    length: int


def tokenize(b: Builder, marked: Marked, spec: Json) -> ir.Value:
    breaks, normalizer = _word_breaks(spec), spec["normalizer"]
    added = added_tokens.spellings(spec, normalized=True)
    known = {" ", *"".join(spec["model"]["vocab"]), *"".join(added)}

    text, changes = marked.text, {}
    if not normalizers.works_by_character(normalizer):
        text = normalizers.normalize(b, text, normalizer)
    elif normalizer:
        changes = _respell(probing.changes(normalizer), known | breaks.keys())
        if added or _changes_its_own_output(changes, known):
            text, changes = strings.rewrite(b, text, strings.escaped_rules(changes)), {}
    marked = added_tokens.mark_more(b, Marked(text, marked.ids), added)
    return added_tokens.fill_marks(b, _encode(b, marked.text, spec["model"], changes, breaks), marked.ids)


def _encode(
    b: Builder, text: ir.Value, model: Json, changes: dict[str, str], breaks: dict[str, str]
) -> ir.Value:
    """Apply the normaliser's `changes`, split at `breaks` and match pieces, all in one op."""
    spaced = str.maketrans(breaks)
    results = {new: _escape(new.translate(spaced)) for new in {*changes.values(), *breaks, *_ESCAPES}}
    table = {char: char for char in (*_ESCAPES, *breaks)} | changes
    rules = {_ESCAPES.get(old, old).encode(): results[new] for old, new in table.items()}
    rules[MARK.encode()] = f" {MARK} "

    pieces = list(_pieces(model, changes, breaks))
    matcher = strings.new_model(ModelType.CHAR, words=True)
    for piece in pieces[1:]:
        kind = PieceType.USER_DEFINED if len(piece.text) > 1 else PieceType.NORMAL
        matcher.pieces.add(piece=piece.text, type=kind)
    numbers = strings.encode(b, strings.replace(b, text, WORD_START, SPARE_ESCAPE), matcher, rules)
    return _whole_words(b, numbers, pieces, model)


def _escape(text: str) -> str:
    return text.translate(_TRANSLATION)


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


def _pieces(model: Json, changes: dict[str, str], breaks: dict[str, str]) -> Iterator[_Piece]:
    if model["unk_token"] not in model["vocab"]:
        raise unsupported(f"WordPiece whose vocabulary lacks its unknown token {model['unk_token']}")
    unknown, too_long = model["vocab"][model["unk_token"]], model["max_input_chars_per_word"] + 1
    yield _Piece(UNKNOWN, unknown, too_long)
    yield _Piece(WORD_START, unknown, too_long)
    yield _Piece(WORD_START + MARK, MARK_ID, 0)
    prefix = model["continuing_subword_prefix"]
    for token, index in sorted(model["vocab"].items()):
        if token and (breaks.keys().isdisjoint(token) or breaks.get(token) == f" {token} "):
            yield _Piece(WORD_START + _escape(token), index, len(token))
        rest = token[len(prefix) :] if token.startswith(prefix) else ""
        if rest and changes.keys().isdisjoint(rest) and breaks.keys().isdisjoint(rest):
            yield _Piece(_escape(rest), index, len(rest))


def _whole_words(b: Builder, numbers: ir.Value, pieces: list[_Piece], model: Json) -> ir.Value:
    ids = b.look_up([piece.id for piece in pieces], numbers)
    lengths = b.look_up([piece.length for piece in pieces], numbers)
    starts = b.look_up([piece.text[0] == WORD_START for piece in pieces], numbers)
    is_start = b.op("Equal", starts, 1)

    before = b.op("Concat", [0], b.op("CumSum", lengths, 0), axis=0)
    edges = b.op("Gather", before, b.positions(b.op("Concat", is_start, b.op("Equal", [0], 0), axis=0)))
    word_lengths = b.op("Sub", b.all_but_first(edges), b.all_but_last(edges))
    word_of_piece = b.op("Sub", b.op("CumSum", starts, 0), 1)
    failed = b.op("Gather", b.op("Greater", word_lengths, model["max_input_chars_per_word"]), word_of_piece)
    ids = b.op("Where", failed, pieces[0].id, ids)
    return b.op("Compress", ids, b.op("Or", is_start, b.op("Not", failed)))
