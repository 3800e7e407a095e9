"""The tokenizer files that travel with a model."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

from pydantic import AliasChoices, BaseModel, Field

from engine import StepError
from steps.files.text_files import read_bytes, read_json, read_text, typed
from steps.text.sentence import Length

Note = Callable[[str], None]

SENTENCEPIECE_FILES = (
    "sentencepiece.bpe.model",
    "spiece.model",
    "spm.model",
    "sentencepiece.model",
    "tokenizer.model",
)
VOCABULARY_FILES = ("tokenizer.json", "vocab.txt", "vocab.json", *SENTENCEPIECE_FILES)
SENTENCE_FILE = "sentence_bert_config.json"
"""How sentence-transformers cuts and cases texts. It belongs to the model, whatever tokenizer that gets."""
# Its first versions named the file for the family.
SENTENCE_FILES = (
    SENTENCE_FILE,
    *(f"sentence_{family}_config.json" for family in ("roberta", "distilbert", "camembert", "xlm-roberta")),
)
CONFIG_FILE = "tokenizer_config.json"
ORIGIN_FILE = "tokenizer_origin.json"
CHAT_FILE = "chat_template.jinja"
TOKENIZER_FILES = (
    CHAT_FILE,
    *VOCABULARY_FILES,
    "merges.txt",
    CONFIG_FILE,
    ORIGIN_FILE,
    "special_tokens_map.json",
    "added_tokens.json",
    *SENTENCE_FILES,
)
MODELS_OWN = (CONFIG_FILE, ORIGIN_FILE, *SENTENCE_FILES)
"""Those that say something of the model, and so are read even where its tokenizer is replaced."""
_NAME_BY_SUFFIX = {".json": "tokenizer.json", ".txt": "vocab.txt", ".model": SENTENCEPIECE_FILES[0]}


class StatedLength(BaseModel):
    model_max_length: Length = Field(None, validation_alias=AliasChoices("model_max_length", "max_len"))


class Origin(BaseModel):
    """What the model's source says of its tokenizer, and the tokenizer's own files do not. We write it."""

    library: str | None = None
    """The one that reads these files. PaddleNLP and transformers save the same, and split differently."""
    model_max_length: int | None = None
    """That of the tokenizer which these files replaced."""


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
    own: Mapping[str, Path], other: Mapping[str, Path], named: str | Path, folder: Path, note: Note
) -> None:
    """Copy the `other` files, which the option `tokenizer` `named`, and keep the model's `own` settings."""
    if not other.keys() & set(VOCABULARY_FILES):
        raise StepError(
            f"{named} holds no tokenizer",
            hint=f"Looked for {', '.join(VOCABULARY_FILES)}.",
            option="tokenizer",
        )
    kept, offered = _sentence_file(own), _sentence_file(other)
    if kept and offered and _content(kept) != _content(offered):
        note(f"the model keeps its own {kept.name}; the one that came with `tokenizer` is not used")
    copy_tokenizer_files({**other, SENTENCE_FILE: kept} if kept else other, folder)
    origin = _read_origin(own.get(ORIGIN_FILE))
    if origin.library:
        record_library(folder, origin.library)
    length = origin.model_max_length or _stated_length(own, note)
    if length and length != (offered_length := _stated_length(other, lambda _: None)):
        _record(folder, model_max_length=length)
        if offered_length:
            note(f"the model keeps its own model_max_length of {length}; `tokenizer` has {offered_length}")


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


def record_library(folder: Path, library: str) -> None:
    """Only where the files in `folder`, or those that it may yet get, would be read otherwise without it."""
    is_bare = (folder / "vocab.txt").is_file() and not (folder / CONFIG_FILE).is_file()
    matters = library == "paddlenlp" or (library == "huggingface" and is_bare)
    if matters and not (folder / "tokenizer.json").is_file():
        _record(folder, library=library)


def _record(folder: Path, **facts: str | int) -> None:
    path = folder / ORIGIN_FILE
    origin = _read_origin(path).model_copy(update=facts)
    folder.mkdir(exist_ok=True)
    path.write_bytes(origin.model_dump_json(exclude_none=True).encode() + b"\n")


def _read_origin(path: Path | None) -> Origin:
    return typed(Origin, read_json(path) if path and path.is_file() else {}, ORIGIN_FILE)


def _stated_length(files: Mapping[str, Path], note: Note) -> int | None:
    if CONFIG_FILE not in files:
        return None
    try:
        return typed(StatedLength, read_json(files[CONFIG_FILE]), CONFIG_FILE).model_max_length
    except StepError:  # That may be why it is replaced.
        note(f"the model's own {CONFIG_FILE} cannot be read, so its model_max_length is not kept")
        return None


def _sentence_file(files: Mapping[str, Path]) -> Path | None:
    return next((files[name] for name in SENTENCE_FILES if name in files), None)


def _content(path: Path, *, is_text: bool = True) -> bytes:
    # A recipe may not need the file. A step that does will say what is wrong with it.
    with suppress(StepError):
        if is_text:
            return read_text(path).encode()
    return read_bytes(path)
