"""Reads users' text files, however their editors and spreadsheets saved them."""

import codecs
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from engine import Json, StepError
from steps.files.damage import refuse_lfs_pointer

T = TypeVar("T")
_BLOCK = 2**20


class EncodingError(StepError):
    """A file is not in the expected encoding. Code pages look alike, so none is guessed."""


def read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise StepError(f"cannot read {path}: {error.strerror}", hint="Check the path.") from None


def read_text(path: Path, encoding: str | None = None) -> str:
    """A file's text, with "\\n" line ends. The encoding is its byte order mark's, `encoding`, or UTF-8.

    Split the result with `split("\\n")`: `splitlines` also breaks at characters that are part of a line.
    """
    raw = read_bytes(path)
    refuse_lfs_pointer(raw, path)
    encoding = _encoding(raw, encoding)
    try:
        text = raw.decode(encoding).removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        raise _wrong_encoding(error, path, encoding) from None
    return _with_line_feeds(text) if "\n" in text else text.replace("\r", "\n")


def read_lines(path: Path, encoding: str | None = None) -> Iterator[str]:
    """The same text a line at a time, each with its end."""
    with path.open("rb") as file:
        raw = file.read(_BLOCK)
        refuse_lfs_pointer(raw, path)
        encoding = _encoding(raw, encoding)
        decoder, count, rest, end = codecs.getincrementaldecoder(encoding)(), 0, "", ""
        while True:
            try:
                rest += decoder.decode(raw, final=not raw)
            except UnicodeDecodeError as error:
                raise _wrong_encoding(error, path, encoding, count) from None
            if not end:
                rest, end = rest.removeprefix("\ufeff"), "\r" if "\r" in rest and "\n" not in rest else "\n"
            *lines, rest = rest.split(end)
            count += len(lines)
            yield from (_with_line_feeds(f"{line}\n") for line in lines)
            if not raw:
                break
            raw = file.read(_BLOCK)
    if rest:
        yield rest


def _with_line_feeds(text: str) -> str:
    # Text that is converted for Windows twice, as Python's csv module can do, ends its lines in CR CR LF.
    return text.replace("\r\r\n", "\n").replace("\r\n", "\n")


def _wrong_encoding(
    error: UnicodeDecodeError, path: Path, encoding: str, lines_before: int = 0
) -> EncodingError:
    line = lines_before + error.object[: error.start].decode(encoding, errors="replace").count("\n") + 1
    return EncodingError(
        f"{path}:{line} is not {encoding.upper()} text (byte 0x{error.object[error.start]:02x})",
        hint="It may be in a Windows code page, such as cp1252 or gbk. Save it as UTF-8.",
    )


def read_json(path: Path) -> Json:
    """The object that a JSON file holds."""
    value = parse_json(read_text(path), path)
    if not isinstance(value, dict):
        raise StepError(f"{path} does not hold a JSON object", hint='It should look like {"key": "value"}.')
    return value


def parse_json(text: str, path: Path, line: int = 1) -> Any:
    """The value in `text`, which starts at `line` of `path`."""
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise StepError(
            f"{path}:{line + error.lineno - 1}:{error.colno} is not valid JSON: {error.msg}",
            hint=_json_hint(text),
        ) from None
    except (RecursionError, ValueError):
        raise StepError(
            f"{path}:{line} holds JSON that is nested too deeply, or a number that is too long",
            hint="Check that this is the right file.",
        ) from None


def typed(kind: type[T], value: Any, file: str) -> T:
    """What `file` holds, as a `kind`. A quoted number or flag is read as it is meant."""
    try:
        return TypeAdapter(kind).validate_python(value)
    except ValidationError as error:
        first = error.errors()[0]
        # Pydantic's path also names the member of a union.
        key = ".".join(part for part in map(str, first["loc"]) if not part.startswith(("dict[", "list[")))
        raise StepError(f'{file} has a wrong "{key}": {first["msg"]}', hint="Correct the file.") from None


def _json_hint(text: str) -> str:
    if not text.strip():
        return "The file is empty. Download or save it again."
    if "\n<<<<<<< " in f"\n{text}":
        return "It has merge-conflict markers. Finish the merge."
    if text.lstrip().startswith("```"):
        return "Remove the ``` lines around it."
    if text.lstrip().startswith("<"):
        return "It looks like a web page saved in the file's place. Download the file itself."
    return "JSON takes double quotes, and no comments or trailing commas."


def _encoding(raw: bytes, stated: str | None) -> str:
    if (marked := json.detect_encoding(raw)) in ("utf-8-sig", "utf-16", "utf-32"):
        return marked.removesuffix("-sig")
    # With no mark, json reads four bytes, and so misses UTF-16 that starts in Chinese. A zero byte beside
    # each line end or Latin letter gives it away.
    even, odd = raw[0::2].count(0), raw[1::2].count(0)
    is_wide = len(raw) % 2 == 0 and abs(even - odd) * 8 > len(raw)
    return stated or (("utf-16-be" if even > odd else "utf-16-le") if is_wide else "utf-8")
