"""The unigram model, as a SentencePiece model that is given one word at a time."""

import math
from collections import defaultdict
from itertools import accumulate, chain

import onnx_ir as ir

from engine import Json
from steps.attach_tokenizer import strings
from steps.attach_tokenizer.builder import Builder
from steps.attach_tokenizer.components import unsupported
from steps.attach_tokenizer.reserved import ESCAPES, MARK, MARK_ID
from steps.attach_tokenizer.strings import SPACES
from steps.common.tokenizer.forms import WORD_START_SPLIT
from steps.common.tokenizer.sentencepiece import WORD_START, ModelType

# SentencePiece adds scores in float32 and the reference in float64. On this grid the sums are exact, so
# that splits with equal scores, such as "a aa" and "aa a", stay equal and are settled the same way.
_SCORE_GRID = 2**15
_LN_2 = 0.6931
# Half of an escape could be a piece (XLM-R has U+FDE6), so each becomes one private-use character.
_STAND_INS = {char: chr(0x10FFF0 + index) for index, char in enumerate(ESCAPES)}


def encode(b: Builder, text: ir.Value, spec: Json) -> ir.Value:
    _check(spec)
    unknown = spec["model"]["unk_id"]
    vocab = spec["model"]["vocab"]
    numbered = {piece: index for index, (piece, _) in enumerate(vocab) if piece}
    model = strings.new_model(ModelType.UNIGRAM)
    # An unknown character's score follows from the lowest score, which must therefore stay as it was.
    model.pieces.add(piece=MARK, score=_on_grid(min(score for _, score in vocab)))
    translation = str.maketrans(_STAND_INS)
    for piece, score in _levelled({piece: vocab[index][1] for piece, index in numbered.items()}).items():
        model.pieces.add(piece=piece.translate(translation), score=score)
    rules = {ESCAPES[char].encode(): stand_in for char, stand_in in _STAND_INS.items()}
    numbers = strings.encode(b, _words(b, text, spec["piece_normalizer"]), model, rules)
    ids = b.look_up([unknown, MARK_ID, *numbered.values()], numbers)
    # The unknown token's own spelling fuses with unknown characters beside it.
    previous = b.op("Concat", [MARK_ID], b.all_but_last(ids), axis=0)
    repeated = b.op("And", b.op("Equal", ids, unknown), b.op("Equal", previous, unknown))
    return b.op("Compress", ids, b.op("Not", repeated))


def recut(b: Builder, ids: ir.Value, recuts: dict[int, list[int]], count: int) -> ir.Value:
    """Replace each of the `count` possible ids by none, one or several."""
    # A mark's id is -1, so it indexes the last entry.
    results = [recuts.get(index, [index]) for index in (*range(count), MARK_ID)]
    sizes = list(map(len, results))
    steps = list(range(max(sizes)))
    column = b.op("Reshape", ids, [-1, 1])
    places = b.op("Add", b.look_up([0, *accumulate(sizes[:-1])], column), steps)
    used = b.op("Less", steps, b.look_up(sizes, column))
    return b.look_up(list(chain(*results)), b.op("Compress", b.flat(places), b.flat(used)))


def _levelled(scores: dict[str, float]) -> dict[str, float]:
    """Scores on the grid, shifted so that their sum stays near zero along a word, where float32 is finest.

    Each character's usual cost is taken out of the pieces that hold it. All splits of a word hold the same
    characters, so their order does not change.
    """
    totals: dict[str, float] = defaultdict(float)
    weights: dict[str, float] = defaultdict(float)
    for piece, score in scores.items():
        # The piece's probability, roughly, in a way that every machine rounds alike.
        weight = math.ldexp(1, round(score / _LN_2))
        for char in piece:
            totals[char] += weight * score / len(piece)
            weights[char] += weight
    usual = {char: totals[char] / weight for char, weight in weights.items() if weight and char in scores}
    for piece, score in scores.items():
        # Runs of one character have the most ties, and can be of any length.
        if piece[0] in usual and not piece.strip(piece[0]):
            usual[piece[0]] = max(usual[piece[0]], score / len(piece))
    shifts = defaultdict(float, {char: _on_grid(min(cost, 0)) for char, cost in usual.items()})
    return {piece: _on_grid(score) - sum(map(shifts.__getitem__, piece)) for piece, score in scores.items()}


def _on_grid(score: float) -> float:
    return round(score * _SCORE_GRID) / _SCORE_GRID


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
