"""Byte-level BPE, as a SentencePiece model of the BPE type whose table spells bytes as the vocabulary does.

The extensions' own BPE ops have other Unicode tables, and take time quadratic in a word's length.
"""

import onnx_ir as ir

from engine import Json
from steps.onnx.builder import Builder
from steps.text.forms import BYTE_LEVEL_SPLIT
from steps.text.graph import probing, strings
from steps.text.graph.components import unsupported
from steps.text.graph.reserved import BREAK, ESCAPES, MARK, MARK_ID
from steps.text.graph.strings import SPACES
from steps.text.graph.tensors import look_up
from steps.text.sentencepiece import ModelType
from steps.text.source import compile_spec

_REFUSED_SETTINGS = ("continuing_subword_prefix", "end_of_word_suffix", "ignore_merges")
_NEVER_IN_UTF8 = (0xC0, 0xC1, *range(0xF5, 0x100))
_SPLIT_DEFAULTS = {"behavior": "Isolated", "invert": False}


def encode(b: Builder, text: ir.Value, spec: Json) -> ir.Value:
    alphabet = {byte: char for byte, char in enumerate(probing.byte_alphabet()) if byte not in _NEVER_IN_UTF8}
    vocab, merged = spec["model"]["vocab"], ["".join(pair) for pair in spec["model"]["merges"]]
    _check(spec, alphabet, merged)
    if spec["piece_normalizer"]:
        text = strings.replace(b, text, f"{MARK}([^{MARK} ])", rf"{MARK} \1")

    model = strings.new_model(ModelType.BPE)
    tokens = [*alphabet.values(), *merged]
    for rank, piece in enumerate([MARK, *tokens]):
        model.pieces.add(piece=piece, score=-rank)
    rules = {bytes([byte]): char for byte, char in alphabet.items() if byte} | {MARK.encode(): MARK}
    for char, escaped in ESCAPES.items():
        rules[escaped.encode()] = "".join(alphabet[byte] for byte in char.encode())
    numbers = strings.encode(b, _words(b, text), model, rules)
    # Every byte has a piece, so the unknown one never comes.
    return look_up(b, [0, MARK_ID, *(vocab[token] for token in tokens)], numbers)


def _words(b: Builder, text: ir.Value) -> ir.Value:
    """Split as `BYTE_LEVEL_SPLIT` does. RE2 cannot look ahead, so a break stands in for its (?!\\S)."""
    text = strings.replace(b, text, f"([{SPACES}])([{SPACES}][^{SPACES}{MARK}])", rf"\1{BREAK}\2")
    letters, digits = (strings.ranges(probing.matching(kind)) for kind in (r"\p{L}", r"\p{N}"))
    others = f"[^{SPACES}{letters}{digits}{MARK}{BREAK}]"
    pattern = f"'(?:s|t|re|ve|m|ll|d)| ?(?:[{letters}]+|[{digits}]+|{others}+)|[{SPACES}]+|{MARK}"
    return strings.find_all(b, text, pattern)


def _check(spec: Json, alphabet: dict[int, str], merged: list[str]) -> None:
    model, split = spec["model"], spec["pre_tokenizer"] or {"type": "none"}
    if not model.get("byte_level"):
        raise unsupported("BPE that is not byte-level")
    if refused := [key for key in _REFUSED_SETTINGS if model.get(key)]:
        raise unsupported(f"BPE with {refused[0]}")
    if spec["piece_normalizer"] not in (None, {"type": "PrefixSpace"}):
        raise unsupported("BPE after the pre-tokenizer", spec["piece_normalizer"])
    if _SPLIT_DEFAULTS | split != _SPLIT_DEFAULTS | BYTE_LEVEL_SPLIT:
        raise unsupported("BPE after the pre-tokenizer", split)
    if not model["vocab"].keys() >= set(alphabet.values()):
        raise unsupported("byte-level BPE whose vocabulary lacks some bytes")
    # SentencePiece joins any two neighbours that spell a piece, and not only the pair that the merge names.
    # That is the same thing if each token has one merge and its own text merges into it, as after training.
    alone = compile_spec({"version": "2.0", "model": model | {"byte_level": False}})
    if len(set(merged)) < len(merged) or any(len(row) != 1 for row in alone.encode_batch(merged)):
        raise unsupported("BPE merges that repeat a token, or that cannot all be reached")
