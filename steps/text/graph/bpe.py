"""BPE, over bytes or over characters that fall back on bytes, as a SentencePiece model of the BPE type.

The extensions' own BPE ops have other Unicode tables, and take time quadratic in a word's length.
"""

import re
from collections.abc import Iterator
from contextlib import suppress

import onnx_ir as ir

from engine import Json
from steps.onnx.builder import Builder
from steps.text import sentencepiece
from steps.text.components import SPACE_TO_WORD_START, WORD_START_SPLIT, stages
from steps.text.graph import bpe_offsets, edits, probing, splitting, strings, word_starts, words
from steps.text.graph.alignment import Spans, Text
from steps.text.graph.components import unsupported
from steps.text.graph.merges import merged_tokens
from steps.text.graph.reserved import DROP, ESCAPES, MARK
from steps.text.graph.tensors import look_up
from steps.text.sentencepiece import WORD_START, ModelType, PieceType

_NEVER_IN_UTF8 = (0xC0, 0xC1, *range(0xF5, 0x100))


def encode(b: Builder, text: Text, marks: ir.Value, spec: Json) -> tuple[ir.Value, Spans | None]:
    model = spec["model"]
    for key in ("continuing_subword_prefix", "end_of_word_suffix"):
        if model.get(key):
            raise unsupported(f"BPE with {key}")
    if model.get("byte_level"):
        text = _with_prefix_space(b, text, spec["piece_normalizer"])
        ids = _over_bytes(b, text.string, spec)
    elif model.get("byte_fallback"):
        text = word_starts.add(b, text, marks, spec["piece_normalizer"])
        ids = _over_characters(b, text.string, spec)
    else:
        raise unsupported("BPE that is not byte-level and has no byte_fallback")
    return ids, bpe_offsets.locate(b, text, ids, model)


def _with_prefix_space(b: Builder, text: Text, stage: Json | None) -> Text:
    if stage and stage != {"type": "PrefixSpace"}:
        raise unsupported("byte-level BPE after the pre-tokenizer", stage)
    return edits.prefix(b, text, " ", unless=" ") if stage else text


def _over_bytes(b: Builder, text: ir.Value, spec: Json) -> ir.Value:
    """The op's table spells bytes as the vocabulary does."""
    alphabet = {byte: char for byte, char in enumerate(probing.byte_alphabet()) if byte not in _NEVER_IN_UTF8}
    vocab = spec["model"]["vocab"]
    # The library drops a byte that has no token, as some control characters have none in SmolLM2.
    alphabet = {byte: char if char in vocab else "" for byte, char in alphabet.items()}
    if spec["model"].get("unk_token") and not all(alphabet.values()):
        raise unsupported("byte-level BPE that has an unknown token in place of some bytes")

    tokens = [*filter(None, alphabet.values()), *merged_tokens(spec["model"])]
    rules = {bytes([byte]): char for byte, char in alphabet.items() if byte}
    for char, escaped in ESCAPES.items():
        rules[escaped.encode()] = "".join(alphabet[byte] for byte in char.encode())
    whole = vocab if spec["model"].get("ignore_merges") else {token: vocab[token] for token in tokens}
    split = _splitter(b, _ranked(tokens), rules, [vocab[token] for token in tokens])
    return words.encode(b, splitting.split(b, text, spec["pre_tokenizer"]), dict(_as_texts(whole)), split)


def _as_texts(vocab: dict[str, int]) -> Iterator[tuple[str, int]]:
    """The byte-level tokens that are whole characters."""
    bytes_of = {char: byte for byte, char in enumerate(probing.byte_alphabet())}
    for token, index in vocab.items():
        with suppress(KeyError, UnicodeDecodeError):
            yield bytes(map(bytes_of.__getitem__, token)).decode(), index


def _over_characters(b: Builder, text: ir.Value, spec: Json) -> ir.Value:
    vocab, names = spec["model"]["vocab"], [f"<0x{byte:02X}>" for byte in range(256)]
    if spec["model"].get("ignore_merges"):
        raise unsupported("BPE with ignore_merges that is not byte-level")
    for byte, name in enumerate(names):
        if not (name in vocab or byte in _NEVER_IN_UTF8 or (byte < 0x80 and chr(byte) in vocab)):
            raise unsupported(f"BPE with byte_fallback whose vocabulary lacks {name}")
    merged = merged_tokens(spec["model"])
    odd = re.compile(f"[{''.join(ESCAPES)}]|<0x[0-9A-F]{{2}}>")
    if token := next(filter(odd.search, merged), None):
        raise unsupported(f"BPE with byte_fallback that has a merge for {token!r}")

    tokens = [token for token in vocab if len(token) == 1 and token not in ESCAPES] + merged
    model, ids = _ranked(tokens), [vocab[token] for token in tokens]
    model.trainer.byte_fallback = True
    for name in names:
        model.pieces.add(piece=name, type=PieceType.BYTE)
        ids.append(vocab.get(name, 0))
    # An escape is spelled with pieces of its own, which never merge.
    rules = {}
    for char, escaped in ESCAPES.items():
        own = [char] if char in vocab else [names[byte] for byte in char.encode()]
        pieces = [f"{DROP}{len(ids) + place}{DROP}" for place in range(len(own))]
        rules[escaped.encode()] = "".join(pieces)
        for piece, token in zip(pieces, own, strict=True):
            model.pieces.add(piece=piece, type=PieceType.USER_DEFINED)
            ids.append(vocab[token])
    parts = _stretches(b, text, spec, merged)
    return words.encode(b, parts, {token: vocab[token] for token in tokens}, _splitter(b, model, rules, ids))


def _stretches(b: Builder, text: ir.Value, spec: Json, merged: list[str]) -> ir.Value:
    """These tokenizers merge a whole text at once. It may be cut wherever no token can lie across."""
    split = spec["pre_tokenizer"]
    if split == WORD_START_SPLIT:
        return strings.find_all(b, text, word_starts.WORDS)
    has_spaces = not spec["piece_normalizer"] and stages(spec["normalizer"])[-1:] != [SPACE_TO_WORD_START]
    if split and (has_spaces or split.get("pattern") != {"String": " "} or split.get("invert")):
        raise unsupported("BPE with byte_fallback after the pre-tokenizer", split)
    inside = f"[^{WORD_START}{MARK}]"
    if joined := {part[-1] for token in merged for part in token.split(WORD_START)[:-1] if part}:
        inside += f"|[{strings.ranges(joined)}]{WORD_START}+"
    return strings.find_all(b, text, f"{WORD_START}+(?:{inside})*|(?:{inside})+|{MARK}")


def _ranked(tokens: list[str]) -> sentencepiece.Model:
    model = strings.new_model(ModelType.BPE)
    for rank, token in enumerate(tokens):
        model.pieces.add(piece=token, score=-rank)
    return model


def _splitter(b: Builder, model: sentencepiece.Model, rules: dict[bytes, str], ids: list[int]) -> words.Split:
    def split(texts: ir.Value) -> tuple[ir.Value, ir.Value]:
        numbers, starts = strings.encode_each(b, texts, model, rules)
        # Every byte has a piece, so the unknown one never comes.
        return look_up(b, [0, *ids], numbers), starts

    return split
