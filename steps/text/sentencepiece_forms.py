"""Rebuilds a tokenizer from a bare SentencePiece file, as its class does."""

import base64
from pathlib import Path

from google.protobuf.message import DecodeError

from engine import Json, StepError
from steps.text import classes, ernie_m, sentencepiece
from steps.text.components import WORD_START_SPLIT, blank_spec, metaspace, sequence
from steps.text.forms import SAVE_AS_JSON, lower_cased, require_kind
from steps.text.sentencepiece import ModelType, PieceType
from steps.text.settings import Settings, Token
from steps.text.vocabularies import read_vocab_lines

_FAIRSEQ_KINDS = ("ErnieM", "XLMRoberta")
_BPE_KINDS = ("Gemma", "Llama")
_XLM_R_PIECES = 250_000
# The first releases of these name no class.
_FIRST_PIECES = {
    "Albert": ["<pad>", "<unk>", "[CLS]", "[SEP]", "[MASK]"],
    "DebertaV2": ["[PAD]", "[CLS]", "[SEP]", "[UNK]"],
    "T5": ["<pad>", "</s>", "<unk>"],
}


def with_class(path: Path, settings: Settings, notes: list[str]) -> Settings:
    """Where no file names the class, its special tokens may."""
    first = [] if settings.tokenizer_class else [piece.piece for piece in _read(path).pieces[:5]]
    for kind, pieces in _FIRST_PIECES.items():
        if first[: len(pieces)] == pieces:
            notes.append(f"no file sets tokenizer_class; {path.name} starts as {kind}Tokenizer's does")
            return settings.model_copy(update={"tokenizer_class": f"{kind}Tokenizer"})
    return settings


def from_sentencepiece(path: Path, settings: Settings, notes: list[str]) -> Json:
    require_kind(settings, (*_FAIRSEQ_KINDS, *_BPE_KINDS, *_FIRST_PIECES), path)
    model = _read(path)
    _refuse_unusual(model, settings.kind, path)
    if settings.kind in (*_BPE_KINDS, *_FIRST_PIECES):
        return _converted(model, settings)
    if settings.kind == "ErnieM" or (not settings.kind and path.with_name("vocab.txt").is_file()):
        return _ernie_m(model, path.with_name("vocab.txt"), settings)
    if not settings.kind and len(model.pieces) != _XLM_R_PIECES:
        raise StepError(
            f"{path.name} does not tell which id each piece has in the model",
            hint='Set "tokenizer_class" in tokenizer_config.json, as in "XLMRobertaTokenizer".',
        )
    # XLM-R puts four tokens of its own in place of SentencePiece's three, and the mask last.
    vocab = [(token, 0.0) for token in ("<s>", "<pad>", "</s>", "<unk>")]
    vocab += [(piece.piece, piece.score) for piece in model.pieces[3:]] + [("<mask>", 0.0)]
    if settings.backend:
        return _unigram_spec(vocab, 3, _charsmap(model), "any_unicode")
    return _unigram_spec(vocab, 3, classes.usual_stages(_charsmap(model)), "only_space")


def _converted(model: sentencepiece.Model, settings: Settings) -> Json:
    """As transformers 4 converts it. Version 5 saves no tokenizer without a tokenizer.json."""
    if settings.backend:
        raise StepError(
            "the tokenizer was saved by transformers 5, but its tokenizer.json is missing",
            hint="Download or save it again.",
        )
    if "add_prefix_space" in settings.model_fields_set:  # The converter takes null for false.
        settings = settings.model_copy(update={"add_prefix_space": bool(settings.add_prefix_space)})
    vocab = [(piece.piece, piece.score) for piece in model.pieces]
    kept_whole = (PieceType.CONTROL, PieceType.USER_DEFINED)
    added = {
        piece.piece: Token(content=piece.piece, special=piece.type == PieceType.CONTROL)
        for piece in model.pieces
        if piece.type in kept_whole
    }
    if settings.kind == "T5":
        extras = [f"<extra_id_{number}>" for number in reversed(range(settings.extra_ids))]
        vocab += [(extra, 0.0) for extra in extras]
        added |= {extra: Token(content=extra) for extra in extras}
    elif settings.kind == "Albert":  # It keeps a comma apart from the number before it.
        vocab = [
            (piece, score - 100 * (piece[-1:] == "," and piece[-2:-1].isdigit())) for piece, score in vocab
        ]
        added["[MASK]"] = Token(content="[MASK]", lstrip=True)
    elif settings.kind == "DebertaV2":
        added |= {"[UNK]": Token(content="[UNK]", normalized=True), "[MASK]": Token(content="[MASK]")}
    added |= {token.content: token for token in settings.named.values() if len(token.model_fields_set) > 1}

    ids = {piece: index for index, (piece, _) in enumerate(vocab)}
    unknown = next((n for n, piece in enumerate(model.pieces) if piece.type == PieceType.UNKNOWN), 0)
    inner = _bpe(vocab, unknown) if settings.kind in _BPE_KINDS else _unigram(vocab, unknown)
    ids = {"[MASK]": len(vocab)} | settings.added_ids | ids  # DeBERTa's file lacks its mask.
    tokens = [token.model_dump() | {"id": ids[name]} for name, token in added.items() if name in ids]
    tokens.sort(key=lambda token: token["id"])
    return blank_spec(model=inner, added_tokens=tokens, **classes.before_model(settings, _charsmap(model)))


def _bpe(vocab: list[tuple[str, float]], unknown: int) -> Json:
    """Any two pieces that spell a third merge, in the order of its score."""
    scores, ids = dict(vocab), {piece: index for index, (piece, _) in enumerate(vocab)}
    cuts = ((piece[:cut], piece[cut:]) for piece in ids for cut in range(1, len(piece)))
    merges = [(left, right) for left, right in cuts if left in ids and right in ids]
    merges.sort(key=lambda pair: (-scores["".join(pair)], -len(pair[0]), -len(pair[1])))
    settings = {"unk_token": vocab[unknown][0], "fuse_unk": True, "byte_fallback": True, "byte_level": False}
    return {"type": "BPE", "vocab": ids, "merges": list(map(list, merges)), **settings}


def _ernie_m(model: sentencepiece.Model, path: Path, settings: Settings) -> Json:
    ids = read_vocab_lines(path) | settings.added_ids
    name = settings.unk_token.content if settings.unk_token else "[UNK]"
    if name not in ids:
        raise StepError(f"{path.name} lacks the unknown token {name}", hint="Check that it is ERNIE-M's.")
    scores = {piece.piece: piece.score for piece in model.pieces if piece.type == PieceType.NORMAL}
    vocab = ernie_m.arrange(scores, ids)
    # SentencePiece's table composes characters, where the library's reading of it cuts them apart or short.
    stages = _charsmap(model) and [{"type": "NFC"}, *_charsmap(model), {"type": "NFC"}]
    spec = _unigram_spec(vocab, ids[name], stages, "only_space") | {
        "recuts": ernie_m.recuts(vocab, ids, ids[name])
    }
    return lower_cased(spec) if settings.do_lower_case else spec


def _charsmap(model: sentencepiece.Model) -> list[Json]:
    charsmap = base64.b64encode(model.normalizer.precompiled_charsmap).decode()
    return [{"type": "Precompiled", "precompiled_charsmap": charsmap}] if charsmap else []


def _unigram(vocab: list[tuple[str, float]], unknown: int) -> Json:
    return {"type": "Unigram", "vocab": vocab, "unk_id": unknown}


def _unigram_spec(vocab: list[tuple[str, float]], unknown: int, stages: list[Json], spaces: str) -> Json:
    return blank_spec(
        normalizer=sequence(stages),
        piece_normalizer=metaspace("always", spaces),
        pre_tokenizer=WORD_START_SPLIT,
        model=_unigram(vocab, unknown),
    )


def _read(path: Path) -> sentencepiece.Model:
    try:
        model = sentencepiece.Model.FromString(path.read_bytes())
    except DecodeError:
        model = sentencepiece.Model()
    if not model.pieces:
        raise StepError(
            f"{path.name} is not a SentencePiece model",
            hint="It may be cut short, or be a Git LFS pointer. Download it again.",
        )
    return model


def _refuse_unusual(model: sentencepiece.Model, kind: str | None, path: Path) -> None:
    wanted = ModelType.BPE if kind in _BPE_KINDS else ModelType.UNIGRAM
    unusual = {
        f"a model type other than {wanted.name.lower()}": model.trainer.model_type != wanted,
        "treat_whitespace_as_suffix": model.trainer.treat_whitespace_as_suffix,
    }
    if kind in (None, *_FAIRSEQ_KINDS):  # The other classes are known to follow their own rules for these.
        unusual |= {
            "user-defined symbols": any(piece.type == PieceType.USER_DEFINED for piece in model.pieces),
            "byte_fallback": model.trainer.byte_fallback,
            "add_dummy_prefix off": not model.normalizer.add_dummy_prefix,
            "remove_extra_whitespaces off": not model.normalizer.remove_extra_whitespaces,
        }
    if found := [name for name, present in unusual.items() if present]:
        raise StepError(f"{path.name} has {found[0]}, which is not supported", hint=SAVE_AS_JSON)
