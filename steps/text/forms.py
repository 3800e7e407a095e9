"""Rebuilds a tokenizer that has no tokenizer.json. Each form gives a spec in the library's format."""

import base64
import re
from pathlib import Path

from google.protobuf.message import DecodeError

from engine import Json, StepError
from steps.text import ernie_m, sentencepiece
from steps.text.files import SENTENCEPIECE_FILES
from steps.text.sentencepiece import WORD_START, ModelType, PieceType
from steps.text.settings import Settings
from steps.text.vocabularies import read_merges, read_vocab_json, read_vocab_lines

GPT2_WORDS = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"
QWEN_WORDS, LLAMA3_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|"
    + number
    + r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
    for number in (r"\p{N}", r"\p{N}{1,3}")
)
BYTE_LEVEL_SPLIT = {"type": "Split", "pattern": {"Regex": {"pattern": GPT2_WORDS, "syntax": "fancy_regex"}}}
WORD_START_SPLIT = {
    "type": "Split",
    "pattern": {"String": WORD_START},
    "behavior": "MergedWithNext",
    "invert": False,
}
# PaddleNLP splits at these as at punctuation. ERNIE's fluid and dygraph code, and transformers, do not.
OTHER_SYMBOLS = "\u00ad²º〇µØŋƱ"
SYMBOL_SPLIT = {
    "type": "Split",
    "pattern": {"Regex": {"pattern": rf"[\p{{S}}{OTHER_SYMBOLS}]", "syntax": "fancy_regex"}},
    "behavior": "Isolated",
}
# PaddleNLP drops these with the control characters.
UNASSIGNED = {
    "type": "Replace",
    "pattern": {"Regex": {"pattern": r"\p{Cn}", "syntax": "fancy_regex"}},
    "content": "",
}

# Other classes keep files of the same names, but split text in ways that the files do not tell.
_WORDPIECE_KINDS = (
    *("Bert", "ConvBert", "DistilBert", "Electra", "Ernie", "ErnieGram"),
    *("MPNet", "MobileBert", "RobertaChinese", "Roberta", "SqueezeBert", "TinyBert"),
)
_BPE_KINDS = ("Bart", "Longformer", "Roberta", "RobertaBPE")
_SENTENCEPIECE_KINDS = ("ErnieM", "XLMRoberta")
_XLM_R_PIECES = 250_000
_SAVE_AS_JSON = "Save the tokenizer as tokenizer.json, with save_pretrained on its fast class."


def from_vocab_lines(path: Path, settings: Settings, notes: list[str]) -> Json:
    _require_kind(settings, _WORDPIECE_KINDS, path)
    if not settings.do_basic_tokenize or settings.never_split:
        key = "never_split" if settings.never_split else "do_basic_tokenize"
        raise StepError(
            f'tokenizer_config.json sets "{key}", which the `tokenizers` library cannot follow',
            hint="Remove the key if the model was trained with a fast tokenizer, which ignores it.",
        )
    vocab = read_vocab_lines(path)
    if sum(token.startswith((WORD_START, "Ġ")) for token in vocab) > len(vocab) / 5:
        raise StepError(
            f"{path.name} marks where words start, as SentencePiece and BPE do, so it is not WordPiece's",
            hint=f"Give `tokenizer` a folder that also has the tokenizer.json or {SENTENCEPIECE_FILES[0]}.",
        )
    lowercase = settings.do_lower_case
    if lowercase is None:
        # Uncased vocabularies hold a few stray capitals; cased ones hold thousands.
        lowercase = sum(bool(re.match("(##)?[A-Z]", token)) for token in vocab) < len(vocab) / 50
        verdict = "has next to no capitals, so text is" if lowercase else "has capitals, so text is not"
        notes.append(f"no file sets do_lower_case; {path.name} {verdict} lower-cased")
    if settings.kind in ("Ernie", "ErnieGram"):  # These take the two keys, and ignore them.
        settings = settings.model_copy(update={"tokenize_chinese_chars": None, "strip_accents": None})
    return _spec(
        normalizer={
            "type": "BertNormalizer",
            "clean_text": True,
            "handle_chinese_chars": settings.tokenize_chinese_chars is not False,
            "strip_accents": settings.strip_accents,
            "lowercase": lowercase,
        },
        pre_tokenizer={"type": "BertPreTokenizer"},
        model={
            "type": "WordPiece",
            "vocab": vocab,
            "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100,
        },
    )


def from_vocab_json(path: Path, settings: Settings, notes: list[str]) -> Json:
    _require_kind(settings, _BPE_KINDS, path)
    vocab = read_vocab_json(path)
    merges = read_merges(path.with_name("merges.txt"), vocab)
    return _spec(
        piece_normalizer=prefix_space(settings),
        pre_tokenizer=BYTE_LEVEL_SPLIT,
        model={"type": "BPE", "vocab": vocab, "merges": merges, "byte_level": True},
    )


def from_sentencepiece(path: Path, settings: Settings, notes: list[str]) -> Json:
    _require_kind(settings, _SENTENCEPIECE_KINDS, path)
    model = _read_sentencepiece(path)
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
    # transformers 4 takes only spaces for spaces, unless the model's own table makes others so.
    stages = [
        *_charsmap(model),
        {"type": "Strip", "strip_left": False, "strip_right": True},
        {
            "type": "Replace",
            "pattern": {"Regex": {"pattern": " {2,}", "syntax": "fancy_regex"}},
            "content": WORD_START,
        },
    ]
    return _unigram_spec(vocab, 3, stages, "only_space")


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


def without_unassigned(spec: Json) -> Json:
    stages = [UNASSIGNED, *filter(None, [spec["normalizer"]])]
    return spec | {"normalizer": {"type": "Sequence", "normalizers": stages}}


def split_at_symbols(spec: Json) -> Json:
    stages = [*filter(None, [spec["pre_tokenizer"]]), SYMBOL_SPLIT]
    return spec | {"pre_tokenizer": {"type": "Sequence", "pretokenizers": stages}}


def splits_at_symbols(spec: Json) -> bool:
    return SYMBOL_SPLIT in (spec["pre_tokenizer"] or {}).get("pretokenizers", ())


def lower_cased(spec: Json) -> Json:
    stages = [{"type": "Lowercase"}, *filter(None, [spec["normalizer"]])]
    return spec | {"normalizer": {"type": "Sequence", "normalizers": stages}}


def _charsmap(model: sentencepiece.Model) -> list[Json]:
    charsmap = base64.b64encode(model.normalizer.precompiled_charsmap).decode()
    return [{"type": "Precompiled", "precompiled_charsmap": charsmap}] if charsmap else []


def _unigram_spec(vocab: list[tuple[str, float]], unknown: int, stages: list[Json], spaces: str) -> Json:
    return _spec(
        normalizer={"type": "Sequence", "normalizers": stages} if stages else None,
        piece_normalizer={
            "type": "Metaspace",
            "replacement": WORD_START,
            "prepend": "always",
            "whitespace_match": spaces,
        },
        pre_tokenizer=WORD_START_SPLIT,
        model={"type": "Unigram", "vocab": vocab, "unk_id": unknown},
    )


def _read_sentencepiece(path: Path) -> sentencepiece.Model:
    try:
        model = sentencepiece.Model.FromString(path.read_bytes())
    except DecodeError:
        model = sentencepiece.Model()
    if not model.pieces:
        raise StepError(
            f"{path.name} is not a SentencePiece model",
            hint="It may be cut short, or be a Git LFS pointer. Download it again.",
        )
    unusual = {
        "a model type other than unigram": model.trainer.model_type != ModelType.UNIGRAM,
        "user-defined symbols": any(piece.type == PieceType.USER_DEFINED for piece in model.pieces),
        "byte_fallback": model.trainer.byte_fallback,
        "treat_whitespace_as_suffix": model.trainer.treat_whitespace_as_suffix,
        "add_dummy_prefix off": not model.normalizer.add_dummy_prefix,
        "remove_extra_whitespaces off": not model.normalizer.remove_extra_whitespaces,
    }
    if found := [name for name, present in unusual.items() if present]:
        raise StepError(f"{path.name} has {found[0]}, which is not supported", hint=_SAVE_AS_JSON)
    return model


def _require_kind(settings: Settings, kinds: tuple[str, ...], path: Path) -> None:
    if settings.kind not in (None, *kinds):
        raise StepError(f"{settings.tokenizer_class} cannot be rebuilt from {path.name}", hint=_SAVE_AS_JSON)


def prefix_space(settings: Settings) -> Json | None:
    return {"type": "PrefixSpace"} if settings.add_prefix_space else None


def _spec(**parts: object) -> Json:
    optional = ("normalizer", "piece_normalizer", "pre_tokenizer", "post_processor", "padding", "truncation")
    return {"version": "2.0", "added_tokens": [], **dict.fromkeys(optional), **parts}
