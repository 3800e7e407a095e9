"""The string ops. `text` is a tensor of one string with a mark at each end, and patterns are RE2's."""

import base64
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import onnx_ir as ir

from steps.onnx.builder import CONTRIB, Builder, Operand
from steps.text import sentencepiece
from steps.text.graph.charsmap import write_charsmap
from steps.text.graph.reserved import ESCAPES, MARK, UNKNOWN, escape
from steps.text.graph.tensors import as_int64, flat
from steps.text.sentencepiece import ModelType, PieceType

EXTENSIONS, ML = "ai.onnx.contrib", "ai.onnx.ml"
INT64, STRING = ir.DataType.INT64, ir.DataType.STRING
SPACES_IN_LINE = r"\t\v\f \x{85}\x{a0}\x{1680}\x{2000}-\x{200a}\x{2028}\x{2029}\x{202f}\x{205f}\x{3000}"
SPACES = rf"\r\n{SPACES_IN_LINE}"
"""Unicode's White_Space, to go between brackets. RE2's \\s is ASCII only."""
BYTES = (b"", *(bytes([byte]) for byte in range(256)))
"""The first symbols: the unknown piece, which never comes, and the bytes."""
_COMMON = (MARK, *map(chr, range(0x20, 0x7F)))
"""A character with a piece of its own passes the op several times as fast as its bytes."""
_PLAIN_ROWS = {"mark": 0, "mincharnum": 1, "pad_value": ""}


def literal(text: str) -> str:
    """The pattern that matches `text`."""
    return "".join(char if char.isalnum() and char.isascii() else f"\\x{{{ord(char):x}}}" for char in text)


def ranges(chars: Iterable[str]) -> str:
    """`chars`, to go between brackets."""
    points = set(map(ord, chars))
    firsts = sorted(point for point in points if point - 1 not in points)
    lasts = sorted(point for point in points if point + 1 not in points)
    return "".join(f"\\x{{{first:x}}}-\\x{{{last:x}}}" for first, last in zip(firsts, lasts, strict=True))


def constant(b: Builder, *items: str | bytes) -> ir.Value:
    encoded = [item.encode() if isinstance(item, str) else item for item in items]
    return b.op("Constant", value=ir.StringTensor(encoded, shape=ir.Shape([len(items)])))


def flatten(b: Builder, rows: ir.Value) -> ir.Value:
    """One escaped string of all `rows`, with a mark before each."""
    special = "".join(map(literal, ESCAPES))
    parts = matches(b, b.op("Concat", constant(b, ""), rows, axis=0), f"[^{special}]+|[{special}]")
    which = label(b, parts, {char: index for index, char in enumerate(ESCAPES)}, default=-1)
    escapes = b.op("Gather", constant(b, *ESCAPES.values()), which)
    parts = b.op("Where", b.op("Less", which, 0), parts, escapes)
    return join(b, join(b, parts, axis=1), MARK)


def join(b: Builder, parts: ir.Value, separator: str = "", axis: int = 0) -> ir.Value:
    return _custom(b, EXTENSIONS, "StringJoin", [parts, constant(b, separator), [axis]], [STRING])


def replace(b: Builder, text: ir.Value, pattern: str, replacement: str) -> ir.Value:
    """The op compiles `pattern` on every run, so keep it small."""
    return _custom(
        b, EXTENSIONS, "StringRegexReplace", [text, constant(b, pattern), constant(b, replacement)], [STRING]
    )


def split(b: Builder, text: ir.Value, pattern: str) -> ir.Value:
    """The matches of `pattern`, as `replace` finds them, and the stretches between them, in order."""
    inputs = [text, constant(b, f"({pattern})"), constant(b, "(?s).*")]
    return _custom(b, EXTENSIONS, "StringRegexSplitWithOffsets", inputs, [STRING, INT64, INT64, INT64])


def characters(b: Builder, text: ir.Value) -> ir.Value:
    """The op takes this pattern for any character, and does not run it."""
    return find_all(b, text, ".")


def lengths(b: Builder, parts: ir.Value) -> ir.Value:
    """In characters."""
    return _custom(b, EXTENSIONS, "StringLength", [parts], [INT64])


def find_all(b: Builder, text: ir.Value, pattern: str) -> ir.Value:
    """The matches of `pattern`, where the longest alternative wins. It is compiled once, so may be large."""
    return flat(b, matches(b, text, pattern))


def label(
    b: Builder, keys: ir.Value, labels: Mapping[str, int] | Mapping[int, int], default: int
) -> ir.Value:
    kind = "keys_strings" if isinstance(next(iter(labels)), str) else "keys_int64s"
    table = {kind: list(labels), "values_int64s": list(labels.values()), "default_int64": default}
    return _custom(b, ML, "LabelEncoder", [keys], [INT64], **table)


def escaped_rules(changes: Mapping[str, str]) -> dict[str, str]:
    """Turn changes to single characters into rules for escaped text."""
    unchanged = {char: char for char in ESCAPES}
    return {ESCAPES.get(old, old): escape(new) for old, new in {**unchanged, **changes}.items()}


def rewrite(b: Builder, text: ir.Value, rules: Mapping[str, str]) -> ir.Value:
    """Apply the longest rule at each place."""
    return from_symbols(b, to_symbols(b, text, rules, _COMMON), _COMMON)


def to_symbols(b: Builder, text: ir.Value, rules: Mapping[str, str], pieces: Sequence[str] = ()) -> ir.Value:
    """The rewritten text as indices into `BYTES` and then `pieces`, of which the longest wins."""
    model = new_model(ModelType.CHAR)
    model.trainer.byte_fallback = True
    for byte in range(256):
        model.pieces.add(piece=f"<0x{byte:02X}>", type=PieceType.BYTE)
    for piece in pieces:
        model.pieces.add(piece=piece, type=PieceType.USER_DEFINED if len(piece) > 1 else PieceType.NORMAL)
    numbers = encode(b, text, model, {old.encode(): new for old, new in rules.items()})
    return as_int64(b, numbers)


def from_symbols(b: Builder, symbols: ir.Value, pieces: Sequence[str] = ()) -> ir.Value:
    return join(b, b.op("Gather", constant(b, *BYTES, *pieces), symbols))


def new_model(kind: ModelType) -> sentencepiece.Model:
    """A SentencePiece model whose piece 0 is the unknown one, and which leaves spaces as they are."""
    model = sentencepiece.Model()
    model.trainer.model_type = kind
    model.normalizer.add_dummy_prefix = False
    model.normalizer.remove_extra_whitespaces = False
    model.normalizer.escape_whitespaces = False
    model.pieces.add(piece=UNKNOWN, type=PieceType.UNKNOWN)
    return model


def encode(
    b: Builder,
    texts: ir.Value,
    model: sentencepiece.Model,
    rules: Mapping[bytes, str],
    *,
    edges: bool = False,
) -> ir.Value:
    """The numbers of the pieces of all `texts` in one vector, after `rules` were applied.

    With `edges`, each text starts with -1: the number of the opening piece, which the model does not have.
    """
    model.normalizer.precompiled_charsmap = write_charsmap(rules)
    no, alpha = np.array([False]), np.array([0], np.float32)
    return _custom(
        b,
        EXTENSIONS,
        "SentencepieceTokenizer",
        [texts, [0], alpha, np.array([edges]), no, no],
        [ir.DataType.INT32, INT64],
        model=base64.b64encode(model.SerializeToString(deterministic=True)).decode(),
    )


def encode_each(
    b: Builder, texts: ir.Value, model: sentencepiece.Model, rules: Mapping[bytes, str]
) -> tuple[ir.Value, ir.Value]:
    """As `encode`, and the place at which each text's pieces start."""
    node = encode(b, texts, model, rules).producer()
    assert node is not None
    return node.outputs[0], node.outputs[1]


def matches(b: Builder, texts: ir.Value, pattern: str) -> ir.Value:
    """A row of matches for each of `texts`, padded with empty strings. This op alone reads past a NUL."""
    return _custom(b, CONTRIB, "Tokenizer", [texts], [STRING], tokenexp=pattern, **_PLAIN_ROWS)


def between(b: Builder, text: ir.Value, pattern: str) -> ir.Value:
    """The stretches between the matches of `pattern`, but for empty ones."""
    return flat(b, _custom(b, CONTRIB, "Tokenizer", [text], [STRING], separators=[pattern], **_PLAIN_ROWS))


def _custom(
    b: Builder, domain: str, kind: str, inputs: Sequence[Operand], types: list[ir.DataType], **attributes: Any
) -> ir.Value:
    """The first output of an op that onnx does not know. Its checker can crash unless all have types."""
    outputs = b.ops(kind, *inputs, outputs=len(types), domain=domain, **attributes)
    for output, dtype in zip(outputs, types, strict=True):
        output.dtype = dtype
    return outputs[0]
