"""The tokenizer files that travel with a model."""

import shutil
from collections.abc import Mapping
from pathlib import Path

from engine import StepError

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


def copy_tokenizer_files(files: Mapping[str, Path], folder: Path, named: str | Path | None) -> None:
    """Settings alone are left behind, or refused if the user `named` them in the option `tokenizer`."""
    if any(name in VOCABULARY_FILES for name in files):
        folder.mkdir()
        for name, path in files.items():
            shutil.copyfile(path, folder / name)
    elif named is not None:
        raise StepError(
            f"{named} holds no tokenizer",
            hint=f"Looked for {', '.join(VOCABULARY_FILES)}.",
            option="tokenizer",
        )
