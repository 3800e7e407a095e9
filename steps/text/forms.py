"""Rebuilds a tokenizer that has no tokenizer.json. Each form gives a spec in the library's format."""

import re
from pathlib import Path

from engine import Json, StepError
from steps.text.components import blank_spec, regex, replace, stages
from steps.text.files import SENTENCEPIECE_FILES
from steps.text.sentencepiece import WORD_START
from steps.text.settings import Settings
from steps.text.vocabularies import read_merges, read_vocab_json, read_vocab_lines

GPT2_WORDS = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"
QWEN_WORDS, LLAMA3_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|"
    + number
    + r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
    for number in (r"\p{N}", r"\p{N}{1,3}")
)
# PaddleNLP splits at these as at punctuation. ERNIE's fluid and dygraph code, and transformers, do not.
OTHER_SYMBOLS = "\u00ad²º〇µØŋƱ"
SYMBOL_SPLIT = {"type": "Split", "pattern": regex(rf"[\p{{S}}{OTHER_SYMBOLS}]"), "behavior": "Isolated"}
# PaddleNLP drops these with the control characters.
UNASSIGNED = replace(r"\p{Cn}", "")

# Other classes keep files of the same names, but split text in ways that the files do not tell.
_WORDPIECE_KINDS = (
    *("Bert", "ConvBert", "DistilBert", "Electra", "Ernie", "ErnieGram"),
    *("MPNet", "MobileBert", "RoFormer", "RobertaChinese", "Roberta", "SqueezeBert", "TinyBert"),
)
_BPE_KINDS = ("Bart", "GPT2", "Longformer", "Qwen2", "Roberta", "RobertaBPE")
SAVE_AS_JSON = "Save the tokenizer as tokenizer.json, with save_pretrained on its fast class."


def from_vocab_lines(path: Path, settings: Settings, notes: list[str]) -> Json:
    require_kind(settings, _WORDPIECE_KINDS, path)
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
    return blank_spec(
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
    require_kind(settings, _BPE_KINDS, path)
    vocab = read_vocab_json(path)
    merges = read_merges(path.with_name("merges.txt"), vocab)
    is_qwen = settings.kind == "Qwen2"
    return blank_spec(
        normalizer={"type": "NFC"} if is_qwen else None,
        piece_normalizer=prefix_space(settings),
        pre_tokenizer={"type": "Split", "pattern": regex(QWEN_WORDS if is_qwen else GPT2_WORDS)},
        model={"type": "BPE", "vocab": vocab, "merges": merges, "byte_level": True},
    )


def without_unassigned(spec: Json) -> Json:
    stages = [UNASSIGNED, *filter(None, [spec["normalizer"]])]
    return spec | {"normalizer": {"type": "Sequence", "normalizers": stages}}


def split_at_symbols(spec: Json) -> Json:
    stages = [*filter(None, [spec["pre_tokenizer"]]), SYMBOL_SPLIT]
    return spec | {"pre_tokenizer": {"type": "Sequence", "pretokenizers": stages}}


def splits_at_symbols(spec: Json) -> bool:
    return SYMBOL_SPLIT in (spec["pre_tokenizer"] or {}).get("pretokenizers", ())


def lower_cased(spec: Json) -> Json:
    members = [{"type": "Lowercase"}, *filter(None, [spec["normalizer"]])]
    return spec | {"normalizer": {"type": "Sequence", "normalizers": members}}


def tokens_with_capitals(spec: Json) -> list[Json]:
    """The added ones that keep their capitals in the normalizer, and so are in no lower-cased text."""
    if any(stage["type"] == "Lowercase" or stage.get("lowercase") for stage in stages(spec["normalizer"])):
        return []
    return [t for t in spec["added_tokens"] if t["normalized"] and t["content"] != t["content"].lower()]


def refuse_unreachable_capitals(spec: Json) -> None:
    """From 5.4 on, sentence-transformers makes a tokenizer lower-case after its added tokens are indexed."""
    if tokens := tokens_with_capitals(spec):
        raise StepError(
            f"sentence_bert_config.json sets do_lower_case, and the added token {tokens[0]['content']!r} has "
            "capitals: transformers 4 then never finds it, while 5 finds it in any case",
            hint="Spell it in lower case in the tokenizer's files, which both then read alike.",
        )


def require_kind(settings: Settings, kinds: tuple[str, ...], path: Path) -> None:
    if settings.kind not in (None, *kinds):
        raise StepError(f"{settings.tokenizer_class} cannot be rebuilt from {path.name}", hint=SAVE_AS_JSON)


def prefix_space(settings: Settings) -> Json | None:
    if settings.add_prefix_space and settings.kind == "Qwen2":
        raise StepError(
            'tokenizer_config.json sets "add_prefix_space", for which Qwen2Tokenizer spaces out every word',
            hint="Remove the key if the model does without it, or tokenize in the application.",
        )
    return {"type": "PrefixSpace"} if settings.add_prefix_space else None
