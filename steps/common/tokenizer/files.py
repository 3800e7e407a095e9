"""The names of the tokenizer files that travel with a model."""

from pathlib import Path

SENTENCEPIECE_FILES = ("sentencepiece.bpe.model", "spiece.model", "sentencepiece.model", "tokenizer.model")
VOCABULARY_FILES = ("tokenizer.json", "vocab.txt", "vocab.json", *SENTENCEPIECE_FILES)
TOKENIZER_FILES = (
    *VOCABULARY_FILES,
    "merges.txt",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "sentence_bert_config.json",
)


def has_tokenizer(folder: Path) -> bool:
    """Whether `folder` holds a vocabulary, and not only settings."""
    return any((folder / name).is_file() for name in VOCABULARY_FILES)
