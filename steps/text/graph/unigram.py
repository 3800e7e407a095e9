"""The unigram model, as a SentencePiece model that is given one word at a time."""

from itertools import accumulate, chain

import onnx_ir as ir

from engine import Json
from steps.onnx.builder import Builder
from steps.text import sentencepiece
from steps.text.components import WORD_START_SPLIT
from steps.text.graph import alignment, edits, probing, strings, word_starts, words
from steps.text.graph.alignment import Spans, Text
from steps.text.graph.components import unsupported
from steps.text.graph.reserved import DROP, ESCAPES, MARK, MARK_ID
from steps.text.graph.scores import exact_scores, rounded
from steps.text.graph.strings import SPACES
from steps.text.graph.tensors import END, flat, look_up, previous
from steps.text.sentencepiece import WORD_START, ModelType

# Half of an escape could be a piece (XLM-R has U+FDE6), so each becomes one private-use character.
_STAND_INS = {char: chr(0x10FFF0 + index) for index, char in enumerate(ESCAPES)}
_WORDS = {
    "any_unicode": ("", SPACES, f"{WORD_START}?[^{SPACES}{WORD_START}{MARK}]+|{WORD_START}|{MARK}"),
    "only_space": (" ", " ", f"[ {WORD_START}]?[^ {WORD_START}{MARK}]+|[ {WORD_START}]|{MARK}"),
}
"""For each kind of space: what most words then start with, the spaces, and the pattern of a word."""
_UNKNOWN_PENALTY = 10


def encode(b: Builder, text: Text, marks: ir.Value, spec: Json) -> tuple[ir.Value, Spans | None]:
    _check(spec)
    vocab, metaspace = spec["model"]["vocab"], spec["piece_normalizer"]
    numbered = {piece: index for index, (piece, _) in enumerate(vocab) if piece}
    model = _model({piece: vocab[index][1] for piece, index in numbered.items()})
    rules = {ESCAPES[char].encode(): stand_in for char, stand_in in _STAND_INS.items()}
    if metaspace["prepend"] == "always":
        # The op puts a ▁ before each word, in place of the one or the space that it may have.
        model.normalizer.add_dummy_prefix = model.normalizer.escape_whitespaces = True
        rules |= {b" ": "", WORD_START.encode(): ""}
        usual, spaces, pattern = _WORDS[metaspace["whitespace_match"]]
    else:
        text = word_starts.add(b, text, marks, metaspace)
        usual, spaces, pattern = WORD_START, "", word_starts.WORDS
    # Every split of a word pays alike for characters that no piece holds, so a free piece can stand for them.
    # Their own low scores would take the sums past what float32 holds exactly.
    known = strings.ranges({*"".join([*numbered, *ESCAPES.values()]), MARK})

    def simplified(text: Text) -> Text:
        return edits.replace_runs(b, text, f"[^{known}{spaces}]", DROP, rule=None)

    # Until the end, an unknown character has an id of its own, since the unknown token's spelling is longer.
    stranger = len(vocab)
    table = [stranger, *numbered.values()]
    table += [stranger] * (len(model.pieces) - len(table))

    def split(texts: ir.Value) -> tuple[ir.Value, ir.Value]:
        numbers, starts = strings.encode_each(b, texts, model, rules)
        return look_up(b, table, numbers), starts

    whole = probing.whole_words(spec["model"], [piece for piece in numbered if piece.rfind(WORD_START) == 0])
    whole = {usual + piece[1:]: index for piece, index in whole.items() if index == numbered[piece]}
    ids = words.encode(b, strings.find_all(b, simplified(Text(text.string)).string, pattern), whole, split)
    spans = None
    if text.spans:
        taken = look_up(b, [*(len(piece) for piece, _ in vocab), 1, 1], ids)
        spans = alignment.of_tokens(b, simplified(_as_the_op_reads(b, text, spaces)), taken)
    unknown = spec["model"]["unk_id"]
    return _fused(b, b.op("Where", b.op("Equal", ids, stranger), unknown, ids), spans, unknown)


def _model(scores: dict[str, float]) -> sentencepiece.Model:
    """After its own pieces comes one for each character that can reach it and has none."""
    model, translation = strings.new_model(ModelType.UNIGRAM), str.maketrans(_STAND_INS)
    pieces = {piece.translate(translation): score for piece, score in exact_scores(scores).items()}
    chars = {*"".join([*pieces, *_STAND_INS.values()]), *(escaped[1] for escaped in ESCAPES.values())}
    pieces |= dict.fromkeys(sorted(chars - pieces.keys()), rounded(min(scores.values())) - _UNKNOWN_PENALTY)
    for piece, score in (pieces | {DROP: 0}).items():
        model.pieces.add(piece=piece, score=score)
    return model


def _as_the_op_reads(b: Builder, text: Text, spaces: str) -> Text:
    """With one character for each word's ▁, where the op adds that."""
    if spaces == SPACES:
        start = f"([{SPACES}{MARK}])([^{SPACES}{MARK}{WORD_START}])"
        text = edits.replace(b, text, start, rf"\1{WORD_START}\2", alignment.prefixed)
        return edits.replace_runs(b, text, f"[{SPACES}]", "")
    return edits.prefix(b, text, WORD_START, unless=f" {WORD_START}") if spaces else text


def _fused(b: Builder, ids: ir.Value, spans: Spans | None, unknown: int) -> tuple[ir.Value, Spans | None]:
    """Unknown tokens in a row become one."""
    repeated = b.op("And", b.op("Equal", ids, unknown), b.op("Equal", previous(b, ids, MARK_ID), unknown))
    is_first = b.op("Not", repeated)
    if spans:
        firsts = flat(b, b.op("NonZero", is_first))
        nexts = b.op("Concat", b.op("Slice", firsts, [1], [END]), b.op("Shape", ids), axis=0)
        spans = alignment.reaching(b, spans, firsts, b.op("Sub", nexts, 1))
    return b.op("Compress", ids, is_first), spans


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


def _check(spec: Json) -> None:
    model, metaspace = spec["model"], spec["piece_normalizer"] or {}
    if model.get("byte_fallback"):
        raise unsupported("a unigram model with byte_fallback")
    if model["unk_id"] is None or not any(piece == WORD_START for piece, _ in model["vocab"]):
        raise unsupported(f"a unigram model without an unknown token or without {WORD_START}")
    if not {"type": "Metaspace", "replacement": WORD_START}.items() <= metaspace.items():
        raise unsupported(
            "a unigram model after the pre-tokenizer", metaspace or spec["pre_tokenizer"] or {"type": "none"}
        )
    if spec["pre_tokenizer"] != WORD_START_SPLIT:
        raise unsupported(
            "a unigram model after the pre-tokenizer",
            spec["pre_tokenizer"] or {"type": "Metaspace", "split": False},
        )
