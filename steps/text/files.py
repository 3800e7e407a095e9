"""The tokenizer files that travel with a model."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

from engine import StepError
from steps.files.text_files import read_bytes, read_text

SENTENCEPIECE_FILES = ("sentencepiece.bpe.model", "spiece.model", "sentencepiece.model", "tokenizer.model")
VOCABULARY_FILES = ("tokenizer.json", "vocab.txt", "vocab.json", *SENTENCEPIECE_FILES)
SENTENCE_FILE = "sentence_bert_config.json"
"""How sentence-transformers cuts and cases texts. It belongs to the model, whatever tokenizer that gets."""
# Its first versions named the file for the family.
SENTENCE_FILES = (
    SENTENCE_FILE,
    *(f"sentence_{family}_config.json" for family in ("roberta", "distilbert", "camembert", "xlm-roberta")),
)
TOKENIZER_FILES = (
    *VOCABULARY_FILES,
    "merges.txt",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    *SENTENCE_FILES,
)
_NAME_BY_SUFFIX = {".json": "tokenizer.json", ".txt": "vocab.txt", ".model": SENTENCEPIECE_FILES[0]}


def has_tokenizer(folder: Path) -> bool:
    """Whether `folder` holds a vocabulary, and not only settings."""
    return any((folder / name).is_file() for name in VOCABULARY_FILES)


def tokenizer_files(path: Path) -> dict[str, Path]:
    """The tokenizer files in a folder, or one such file, by the names that they travel under."""
    if path.is_dir():
        # Windows and macOS find a file in any letter case. The exact name comes last here, and so wins.
        paths = sorted(path.iterdir(), key=lambda file: (file.name.islower(), file.name))
        return {name: file for file in paths if (name := file.name.lower()) in TOKENIZER_FILES}
    name = path.name.lower()
    name = name if name in TOKENIZER_FILES else _NAME_BY_SUFFIX.get(path.suffix.lower(), "")
    return {name: path} if name else {}


def replace_tokenizer(
    own: Mapping[str, Path], other: Mapping[str, Path], named: str | Path, note: Callable[[str], None]
) -> dict[str, Path]:
    """The `other` files, which the option `tokenizer` `named`, with the model's `own` sentence settings."""
    if not other.keys() & set(VOCABULARY_FILES):
        raise StepError(
            f"{named} holds no tokenizer",
            hint=f"Looked for {', '.join(VOCABULARY_FILES)}.",
            option="tokenizer",
        )
    kept, offered = _sentence_file(own), _sentence_file(other)
    if kept and offered and _content(kept) != _content(offered):
        note(f"the model keeps its own {kept.name}; the one that came with `tokenizer` is not used")
    return {**other, SENTENCE_FILE: kept} if kept else dict(other)


def copy_tokenizer_files(files: Mapping[str, Path], folder: Path) -> None:
    """Text is copied as plain UTF-8, so that a release is the same, and usable, however it was saved."""
    # A tokenizer's settings mean nothing without its vocabulary.
    names = files.keys() - set(SENTENCE_FILES) if files.keys() & set(VOCABULARY_FILES) else set()
    copies = {name: files[name] for name in names}
    if sentence := _sentence_file(files):
        copies[SENTENCE_FILE] = sentence
    for name, path in sorted(copies.items()):
        folder.mkdir(exist_ok=True)
        (folder / name).write_bytes(_content(path, is_text=name not in SENTENCEPIECE_FILES))


def _sentence_file(files: Mapping[str, Path]) -> Path | None:
    return next((files[name] for name in SENTENCE_FILES if name in files), None)


def _content(path: Path, *, is_text: bool = True) -> bytes:
    # A recipe may not need the file. A step that does will say what is wrong with it.
    with suppress(StepError):
        if is_text:
            return read_text(path).encode()
    return read_bytes(path)
