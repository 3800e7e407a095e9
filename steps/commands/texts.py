"""The texts that `infer` and `diff` are given: as arguments, in a file or on standard input."""

import os
import shlex
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import yaml
from pydantic import ValidationError

from engine import StepError
from engine.commands import UsageError, printable, say, warning_line
from steps.artifacts import ModelInfo
from steps.files.data_file import DataFile
from steps.files.text_files import read_text
from steps.samples import Texts, read_data, takes_pairs
from steps.samples.doubt import Settings, as_yaml
from steps.samples.files import EACH_LINE, WHOLE_FILES
from steps.samples.stream import Stream, stream_texts

_SUFFIXES = (".txt", ".csv", ".tsv", ".jsonl", *WHOLE_FILES)
_GIVING = "Give TEXT or --file, or pipe lines in."
_READING = "Write it as --read-as 'text: body, header: true'. It also takes text_pair, label and encoding."
_PIPING = "Pipe in UTF-8: one text a line, or for pairs two with a tab between them."


def from_arguments(texts: list[str], pairs: list[str], info: ModelInfo) -> Texts:
    if any("\ud800" <= char <= "\udfff" for text in (*texts, *pairs) for char in text):
        raise UsageError(
            "a text is not valid UTF-8", hint="Set the terminal's encoding to UTF-8, or use --file."
        )
    if takes_pairs(info) and not pairs:
        raise UsageError("this model takes pairs of texts", hint='Add --pair "the second text".')
    if pairs and info.text and not info.text.pairs:
        raise UsageError("this model takes single texts", hint="Drop --pair, or build it with `pairs: true`.")
    if pairs and len(texts) != len(pairs) and 1 not in (len(texts), len(pairs)):
        raise UsageError(
            f"{len(texts)} texts do not go with {len(pairs)} pairs", hint="Give as many of each, or one."
        )
    for text in (*texts, *pairs):
        # Path.is_file raises for a text that is too long to be a name.
        if text.lower().endswith(_SUFFIXES) and os.path.isfile(text):  # noqa: PTH113
            say(warning_line(f"{text} is taken as a text. To read that file, give --file {text}"))
    if not pairs:
        return Texts(texts)
    count = max(len(texts), len(pairs))
    return Texts(texts * (count // len(texts)), pairs * (count // len(pairs)))


def from_file(path: Path, info: ModelInfo, read_as: str | None = None) -> Texts:
    with _reading(path, read_as) as file:
        data = read_data(file, info, option="file", spell=_as_flag)
    assert isinstance(data, Texts)
    _tell(path, data.reading)
    return data


def from_large_file(path: Path, info: ModelInfo, read_as: str | None = None) -> Stream:
    """The same texts, without their labels."""
    with _reading(path, read_as) as file:
        data = stream_texts(file, info, option="file", spell=_as_flag)
    _tell(path, data.reading)
    return data


@contextmanager
def _reading(path: Path, read_as: str | None) -> Iterator[DataFile]:
    if path.suffix.lower() not in _SUFFIXES:
        raise UsageError(
            f"{path} is not a file of texts", hint=f"Give one that ends in {', '.join(_SUFFIXES)}."
        )
    try:
        yield _data_file(path, read_as or "")
    except StepError as error:
        raise UsageError(error.message, hint=error.hint) from None


def _tell(path: Path, reading: str) -> None:
    if path.suffix.lower() != ".txt" or reading != EACH_LINE:
        say(printable(f"{path}: {reading}"))


def _data_file(path: Path, read_as: str) -> DataFile:
    """`--read-as` takes what a recipe writes beside a data file's `path`."""
    try:
        settings = yaml.safe_load(read_as if read_as.lstrip().startswith("{") else f"{{{read_as}}}")
        return DataFile.model_validate(settings | {"path": path})
    except (yaml.YAMLError, ValidationError) as error:
        first = error.errors()[0] if isinstance(error, ValidationError) else None
        cause = ": ".join([*map(str, first["loc"][:1]), first["msg"]]) if first else "it is not valid YAML"
        raise UsageError(f"--read-as cannot be used: {cause}", hint=_READING) from None


def _as_flag(settings: Settings) -> str:
    rest = {key: value for key, value in settings.items() if key != "path"}
    return f"--read-as {shlex.quote(as_yaml(rest)[1:-1])}"


def from_standard_input(info: ModelInfo) -> Texts:
    if sys.stdin.isatty():
        raise UsageError("there is no text to try", hint=_GIVING)
    lines = {number: line for number, line in enumerate(_piped().split("\n"), 1) if line.strip()}
    if not lines:
        raise UsageError("standard input is empty", hint=_GIVING)
    if not takes_pairs(info):
        return Texts(list(lines.values()))
    for number, line in lines.items():
        if (tabs := line.count("\t")) != 1:
            raise UsageError(
                f"standard input:{number} has {tabs} tabs, and this model takes pairs", hint=_PIPING
            )
    texts, pairs = zip(*(line.split("\t") for line in lines.values()), strict=True)
    return Texts(list(texts), list(pairs))


def _piped() -> str:
    """Decoded as a file would be, since `<` and `cat` hand on whatever an editor saved."""
    with tempfile.NamedTemporaryFile() as file:
        file.write(sys.stdin.buffer.read())
        file.flush()
        try:
            return read_text(Path(file.name))
        except StepError as error:
            raise UsageError(error.message.replace(file.name, "standard input"), hint=_PIPING) from None
