"""Normalises, splits and matches pieces in one op: a SentencePiece model of the CHAR type.

That type takes the longest user-defined piece at each place, which is WordPiece's rule. Its table of
replacements does the normalising and puts spaces around words. Tensor ops then turn each word that is too
long, or has a part that matched nothing, into one unknown token.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import onnx_ir as ir

from engine import Json
from steps.attach_tokenizer import reserved, strings
from steps.attach_tokenizer.builder import TextBuilder
from steps.attach_tokenizer.components import unsupported
from steps.attach_tokenizer.reserved import EDGE_ID, MARK, SPARE_ESCAPE, UNKNOWN
from steps.common.tokenizer.sentencepiece import WORD_START, ModelType, PieceType

# SentencePiece would take a ▁ in the text for the start of a word.
ESCAPES = {**reserved.ESCAPES, WORD_START: SPARE_ESCAPE}
_TRANSLATION = str.maketrans(ESCAPES)


class Matcher(NamedTuple):
    model: Json
    changes: dict[str, str]
    """What the normaliser has yet to make of characters."""
    breaks: dict[str, str]


class _Piece(NamedTuple):
    text: str
    id: int
    length: int


def match(
    b: TextBuilder, texts: ir.Value, matcher: Matcher, added: dict[str, int], *, raw_rows: bool
) -> ir.Value:
    """The ids of `texts`, where each of `added` is a word with that id.

    With `raw_rows` they are not escaped, and each gets an edge before it. Else marks are at both ends.
    """
    rules, pieces = _rules(matcher, raw_rows), list(_pieces(matcher))
    for number, (text, index) in enumerate(added.items()):
        rules[text.encode()] = f" {MARK}{number} "
        pieces.append(_Piece(f"{WORD_START}{MARK}{number}", index, 0))
    # Word starts come first. Then common tokens, with low ids, come last, as the op finds those soonest.
    pieces.sort(key=lambda piece: (piece.text[0] != WORD_START, -piece.id, piece.text))

    model = strings.new_model(ModelType.CHAR, words=True)
    del model.pieces[:]
    for piece in pieces:
        known = PieceType.USER_DEFINED if len(piece.text) > 1 else PieceType.NORMAL
        model.pieces.add(piece=piece.text, type=PieceType.UNKNOWN if piece.text == UNKNOWN else known)
    numbers = strings.encode(b, texts, model, rules, edges=raw_rows)
    return _whole_words(b, numbers, pieces, matcher.model["max_input_chars_per_word"])


def _escape(text: str) -> str:
    return text.translate(_TRANSLATION)


def _rules(matcher: Matcher, raw: bool) -> dict[bytes, str]:
    _, changes, breaks = matcher
    spaced = str.maketrans(breaks)
    results = {new: _escape(new.translate(spaced)) for new in {*changes.values(), *breaks, *ESCAPES}}
    table = {char: char for char in (*ESCAPES, *breaks)} | changes
    if raw:
        return {old.encode(): results[new] for old, new in table.items() if old != "\0"}
    return {ESCAPES.get(old, old).encode(): results[new] for old, new in table.items()}


def _pieces(matcher: Matcher) -> Iterator[_Piece]:
    model, changes, breaks = matcher
    if model["unk_token"] not in model["vocab"]:
        raise unsupported(f"WordPiece whose vocabulary lacks its unknown token {model['unk_token']}")
    unknown, too_long = model["vocab"][model["unk_token"]], model["max_input_chars_per_word"] + 1
    yield _Piece(UNKNOWN, unknown, too_long)
    yield _Piece(WORD_START, unknown, too_long)
    prefix = model["continuing_subword_prefix"]
    for token, index in model["vocab"].items():
        if token and (breaks.keys().isdisjoint(token) or breaks.get(token) == f" {token} "):
            yield _Piece(WORD_START + _escape(token), index, len(token))
        rest = token[len(prefix) :] if token.startswith(prefix) else ""
        if rest and changes.keys().isdisjoint(rest) and breaks.keys().isdisjoint(rest):
            yield _Piece(_escape(rest), index, len(rest))


def _whole_words(b: TextBuilder, numbers: ir.Value, pieces: list[_Piece], longest: int) -> ir.Value:
    """`numbers` start and end with an edge or a mark. An edge is -1, so it indexes a table's last entry."""
    table = [*pieces, _Piece("", EDGE_ID, 0)]
    starters = sum(piece.text[0] == WORD_START for piece in pieces)
    is_start = b.op("Less", numbers, np.int32(starters))
    before = b.op("CumSum", b.look_up([piece.length for piece in table], numbers), 0, exclusive=1)
    bounds = b.op("Compress", before, is_start)
    fits = b.op("Less", b.op("Sub", b.all_but_first(bounds), b.all_but_last(bounds)), longest + 1)
    # Counted from the end. The closing edge is not in `fits`: its 0 gives it the opening one's verdict.
    word = b.op("CumSum", b.op("Where", is_start, -1, 0), 0, exclusive=1, reverse=1)
    good = b.op("Gather", fits, word)
    unknown = np.int32([piece.text for piece in pieces].index(UNKNOWN))
    kept = b.op("Compress", b.op("Where", good, numbers, unknown), b.op("Or", is_start, good))
    return b.look_up([piece.id for piece in table], kept)
