"""Normalises, splits and matches pieces in one op: a SentencePiece model of the CHAR type.

That type takes the longest user-defined piece at each place, which is WordPiece's rule. Its table of
replacements does the normalising and puts spaces around words, so a piece that starts with a space starts a
word. Tensor ops then turn each word that is too long, or has a part that matched nothing, into one unknown
token.
"""

import re
from collections.abc import Iterator
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import onnx_ir as ir

from engine import Json
from steps.onnx.builder import Builder
from steps.text.graph import strings
from steps.text.graph.components import unsupported
from steps.text.graph.reserved import BREAK, DROP, EDGE_ID, ESCAPES, UNKNOWN
from steps.text.graph.tensors import END, look_up
from steps.text.sentencepiece import ModelType, PieceType

_MOST_NESTED = 64
"""The op has room for this many matches at one place, and reads past it if there are more."""


class Matcher(NamedTuple):
    model: Json
    changes: dict[str, str]
    """What the normaliser has yet to make of characters."""
    breaks: dict[str, str]
    added: dict[str, int]
    """Texts that are a word of their own wherever they stand, and their ids."""
    measures: bool = False
    """Count the characters of unknown words too."""


class _Piece(NamedTuple):
    text: str
    id: int
    length: int
    """What it counts towards the limit on a word."""
    width: int = 0
    """How many of the normalised text's characters it holds."""
    kind: PieceType | None = None


class Matched(NamedTuple):
    ids: ir.Value
    widths: ir.Value
    """Of each token, if the matcher measures."""


def match(b: Builder, texts: ir.Value, matcher: Matcher, *, raw_rows: bool) -> Matched:
    """The ids of `texts`. Raw rows each get an edge before them; escaped text has a mark at both ends."""
    # A normaliser can change a quarter of a million characters, of which a vocabulary holds few.
    letters, results = set("".join(matcher.model["vocab"])), set("".join({*matcher.changes.values()}))
    changed = matcher.changes.keys() & (letters | results)
    spelling = _spelling(matcher, changed)
    rules, pieces = _rules(matcher, spelling, raw_rows), list(_pieces(matcher, spelling, changed - results))
    for number, (text, index) in enumerate(matcher.added.items()):
        rules[text.encode()] = f" {DROP}{number} "
        pieces.append(_Piece(f" {DROP}{number}", index, 0))
    if matcher.measures:
        pieces += _unknown_characters(pieces[0])
    # Word starts come first. Then common tokens, with low ids, come last, as the op finds those soonest.
    pieces.sort(key=lambda piece: (piece.text[0] != " ", -piece.id, piece.text))
    _check_nesting({piece.text for piece in pieces})

    model = strings.new_model(ModelType.CHAR)
    model.normalizer.add_dummy_prefix = model.normalizer.remove_extra_whitespaces = True
    if matcher.measures:
        model.trainer.byte_fallback = True
    del model.pieces[:]
    for piece in pieces:
        known = PieceType.USER_DEFINED if len(piece.text) > 1 else PieceType.NORMAL
        model.pieces.add(piece=piece.text, type=piece.kind or known)
    numbers = strings.encode(b, texts, model, rules, edges=raw_rows)
    return _whole_words(b, numbers, pieces, matcher.model["max_input_chars_per_word"])


def _spelling(matcher: Matcher, changed: set[str]) -> dict[int, str]:
    """How the table's results and the pieces write characters.

    The op passes over any piece that it finds in the text, without asking its table. So characters at which
    the table has work to do are written with a sign that no text holds.
    """
    busy = {*changed, *matcher.breaks, *(text[0] for text in matcher.added)} - {" "}
    return str.maketrans({char: BREAK + char for char in busy} | ESCAPES)


def _rules(matcher: Matcher, spelling: dict[int, str], raw: bool) -> dict[bytes, str]:
    same = (*ESCAPES, *matcher.breaks, *(text[0] for text in matcher.added))
    table = {char: char for char in same} | matcher.changes
    spaced = str.maketrans(matcher.breaks)
    # The op drops a repeated space between two results, but not inside one.
    results = {new: re.sub(" +", " ", new.translate(spaced)).translate(spelling) for new in {*table.values()}}
    if raw:
        return {old.encode(): results[new] for old, new in table.items() if old != "\0"}
    return {ESCAPES.get(old, old).encode(): results[new] for old, new in table.items()}


def _pieces(matcher: Matcher, spelling: dict[int, str], gone: set[str]) -> Iterator[_Piece]:
    model, breaks = matcher.model, matcher.breaks
    if model["unk_token"] not in model["vocab"]:
        raise unsupported(f"WordPiece whose vocabulary lacks its unknown token {model['unk_token']}")
    unknown, too_long = model["vocab"][model["unk_token"]], model["max_input_chars_per_word"] + 1
    yield _Piece(UNKNOWN, unknown, too_long, kind=PieceType.UNKNOWN)
    yield _Piece(" ", unknown, too_long)
    prefix = model["continuing_subword_prefix"]
    never_in_words = breaks.keys() | gone
    for token, index in model["vocab"].items():
        if token and (never_in_words.isdisjoint(token) or breaks.get(token) == f" {token} "):
            yield _Piece(" " + token.translate(spelling), index, len(token), len(token))
        rest = token[len(prefix) :] if token.startswith(prefix) else ""
        if rest and never_in_words.isdisjoint(rest):
            yield _Piece(rest.translate(spelling), index, len(rest), len(rest))


def _unknown_characters(unknown: _Piece) -> Iterator[_Piece]:
    """The op makes one piece of a run of them, unless it can spell their bytes. Our own signs are none."""
    for sign in (BREAK, ESCAPES[BREAK][0]):
        yield unknown._replace(text=sign, kind=None)
    for byte in range(256):
        is_first = not 0x80 <= byte < 0xC0
        yield unknown._replace(text=f"<0x{byte:02X}>", width=int(is_first), kind=PieceType.BYTE)


def _check_nesting(texts: set[str]) -> None:
    for text in texts:
        if len(text) > _MOST_NESTED and sum(start in texts for start in accumulate(text)) > _MOST_NESTED:
            raise unsupported(f"WordPiece with over {_MOST_NESTED} tokens that each start the next")


def _whole_words(b: Builder, numbers: ir.Value, pieces: list[_Piece], longest: int) -> Matched:
    """`numbers` start and end with an edge or a mark. An edge is -1, so it indexes a table's last entry."""
    table = [*pieces, _Piece("", EDGE_ID, 0)]
    is_start = b.op("Less", numbers, np.int32(sum(piece.text[0] == " " for piece in pieces)))
    before = b.op("CumSum", look_up(b, [piece.length for piece in table], numbers), 0, exclusive=1)
    bounds = b.op("Compress", before, is_start)
    lengths = b.op("Sub", b.op("Slice", bounds, [1], [END]), b.op("Slice", bounds, [0], [-1]))
    fits = b.op("Less", lengths, longest + 1)
    # Counted from the end. The closing edge is not in `fits`: its 0 gives it the opening one's verdict.
    word = b.op("CumSum", b.op("Where", is_start, -1, 0), 0, exclusive=1, reverse=1)
    good = b.op("Gather", fits, word)
    unknown = np.int32([piece.text for piece in pieces].index(UNKNOWN))
    is_kept = b.op("Or", is_start, good)
    kept = b.op("Compress", b.op("Where", good, numbers, unknown), is_kept)
    ids = look_up(b, [piece.id for piece in table], kept)
    widths = look_up(b, [piece.width for piece in table], numbers)
    remaining = b.op("Compress", b.op("CumSum", widths, 0, reverse=1), is_kept)
    after = b.op("Concat", b.op("Slice", remaining, [1], [END]), [0], axis=0)
    return Matched(ids, b.op("Sub", remaining, after))
