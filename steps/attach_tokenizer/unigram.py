"""The unigram model, as a SentencePiece model that is given one word at a time."""

import onnx_ir as ir

from engine import Json
from steps.attach_tokenizer import strings
from steps.attach_tokenizer.builder import Builder
from steps.attach_tokenizer.components import unsupported
from steps.attach_tokenizer.reserved import MARK, MARK_ID, escape
from steps.attach_tokenizer.strings import SPACES
from steps.common.tokenizer.forms import WORD_START, WORD_START_SPLIT
from steps.common.tokenizer.sentencepiece import ModelType

# SentencePiece adds scores in float32 and the reference in float64. On this grid the sums are exact, so
# that splits with equal scores, such as "a aa" and "aa a", stay equal and are settled the same way.
_SCORE_GRID = 2**12


def encode(b: Builder, text: ir.Value, spec: Json) -> ir.Value:
    _check(spec)
    unknown = spec["model"]["unk_id"]
    pieces = {
        escape(piece): (index, score) for index, (piece, score) in enumerate(spec["model"]["vocab"]) if piece
    }
    pieces[MARK] = (MARK_ID, 0.0)
    model = strings.new_model(ModelType.UNIGRAM)
    for piece, (_, score) in pieces.items():
        model.pieces.add(piece=piece, score=round(score * _SCORE_GRID) / _SCORE_GRID)
    numbers = strings.encode(b, _words(b, text, spec["piece_normalizer"]), model, {})
    ids = b.look_up([unknown, *(index for index, _ in pieces.values())], numbers)
    # The unknown token's own spelling fuses with unknown characters beside it.
    previous = b.op("Concat", [MARK_ID], b.all_but_last(ids), axis=0)
    repeated = b.op("And", b.op("Equal", ids, unknown), b.op("Equal", previous, unknown))
    return b.op("Compress", ids, b.op("Not", repeated))


def _words(b: Builder, text: ir.Value, metaspace: Json) -> ir.Value:
    """Each word with its ▁, and each mark."""
    if metaspace["whitespace_match"] == "any_unicode":
        text = strings.replace(b, text, f"[{SPACES}]+{MARK}", MARK)
        text = strings.replace(b, text, f"[{SPACES}]+{WORD_START}?", WORD_START)
    else:
        text = strings.replace(b, text, " ", WORD_START)
    inside = f"[^{MARK}{WORD_START}]"
    text = strings.replace(b, text, f"{MARK}({inside})", rf"{MARK}{WORD_START}\1")
    return strings.find_all(b, text, f"{WORD_START}{inside}*|{MARK}")


def _check(spec: Json) -> None:
    model, metaspace = spec["model"], spec["piece_normalizer"] or {}
    if model.get("byte_fallback"):
        raise unsupported("a unigram model with byte_fallback")
    if model["unk_id"] is None or not any(piece == WORD_START for piece, _ in model["vocab"]):
        raise unsupported(f"a unigram model without an unknown token or without {WORD_START}")
    if not {"type": "Metaspace", "replacement": WORD_START, "prepend": "always"}.items() <= metaspace.items():
        raise unsupported(
            "a unigram model after the pre-tokenizer", metaspace or spec["pre_tokenizer"] or {"type": "none"}
        )
    if spec["pre_tokenizer"] != WORD_START_SPLIT:
        raise unsupported(
            "a unigram model after the pre-tokenizer",
            spec["pre_tokenizer"] or {"type": "Metaspace", "split": False},
        )
