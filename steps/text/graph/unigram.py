"""The unigram model, as a SentencePiece model that is given one word at a time."""

from itertools import accumulate, chain

import onnx_ir as ir

from engine import Json
from steps.onnx.builder import Builder
from steps.text.forms import WORD_START_SPLIT
from steps.text.graph import strings
from steps.text.graph.components import unsupported
from steps.text.graph.reserved import ESCAPES, MARK, MARK_ID
from steps.text.graph.scores import exact_scores, rounded
from steps.text.graph.strings import SPACES
from steps.text.graph.tensors import flat, look_up, previous
from steps.text.sentencepiece import WORD_START, ModelType

# Half of an escape could be a piece (XLM-R has U+FDE6), so each becomes one private-use character.
_STAND_INS = {char: chr(0x10FFF0 + index) for index, char in enumerate(ESCAPES)}


def encode(b: Builder, text: ir.Value, spec: Json) -> ir.Value:
    _check(spec)
    unknown = spec["model"]["unk_id"]
    vocab = spec["model"]["vocab"]
    numbered = {piece: index for index, (piece, _) in enumerate(vocab) if piece}
    model = strings.new_model(ModelType.UNIGRAM)
    # An unknown character's score follows from the lowest score, which must therefore stay as it was.
    model.pieces.add(piece=MARK, score=rounded(min(score for _, score in vocab)))
    translation = str.maketrans(_STAND_INS)
    for piece, score in exact_scores({piece: vocab[index][1] for piece, index in numbered.items()}).items():
        model.pieces.add(piece=piece.translate(translation), score=score)
    rules = {ESCAPES[char].encode(): stand_in for char, stand_in in _STAND_INS.items()}
    numbers = strings.encode(b, _words(b, text, spec["piece_normalizer"]), model, rules)
    ids = look_up(b, [unknown, MARK_ID, *numbered.values()], numbers)
    # The unknown token's own spelling fuses with unknown characters beside it.
    repeated = b.op("And", b.op("Equal", ids, unknown), b.op("Equal", previous(b, ids, MARK_ID), unknown))
    return b.op("Compress", ids, b.op("Not", repeated))


def recut(b: Builder, ids: ir.Value, recuts: dict[int, list[int]], count: int) -> ir.Value:
    """Replace each of the `count` possible ids by none, one or several."""
    # A mark's id is -1, so it indexes the last entry.
    results = [recuts.get(index, [index]) for index in (*range(count), MARK_ID)]
    sizes = list(map(len, results))
    steps = list(range(max(sizes)))
    column = b.op("Reshape", ids, [-1, 1])
    places = b.op("Add", look_up(b, [0, *accumulate(sizes[:-1])], column), steps)
    used = b.op("Less", steps, look_up(b, sizes, column))
    return look_up(b, list(chain(*results)), b.op("Compress", flat(b, places), flat(b, used)))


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
