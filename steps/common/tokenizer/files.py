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
_NAME_BY_SUFFIX = {".json": "tokenizer.json", ".txt": "vocab.txt", ".model": SENTENCEPIECE_FILES[0]}


def has_tokenizer(folder: Path) -> bool:
    """Whether `folder` holds a vocabulary, and not only settings."""
    return any((folder / name).is_file() for name in VOCABULARY_FILES)


def tokenizer_files(path: Path) -> dict[str, Path]:
    """The tokenizer files in a folder, or one such file, by the names that they travel under."""
    if path.is_dir():
        return {name: path / name for name in TOKENIZER_FILES if (path / name).is_file()}
    name = path.name if path.name in TOKENIZER_FILES else _NAME_BY_SUFFIX.get(path.suffix)
    return {name: path} if name else {}
