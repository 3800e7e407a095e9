"""Reads the rows of a .txt, .jsonl, .csv or .tsv file."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

from engine import StepError
from steps.files.text_files import parse_json

# A comma is the likeliest to be part of a text or a number, so it is tried last.
_DELIMITERS = "\t;|,"
_DECLARED_DELIMITER = re.compile(r'"?sep=(.)"?(?=\n)', re.IGNORECASE)
_QUOTED = re.compile(r'"((?:[^"]|"")*)"')


class Row(NamedTuple):
    line: int
    cells: list[Any]


@dataclass(frozen=True)
class Sheet:
    """Rows of one width."""

    names: list[str] | None
    rows: list[Row]
    names_line: int | None = None
    unit: str = "line"
    """What a row's `line` counts."""
    classes: dict[int, list[str]] = field(default_factory=dict)
    """By column, the names that the file gives to its numbers."""

    @property
    def width(self) -> int:
        return len(self.rows[0].cells)

    def column(self, index: int) -> list[Any]:
        return [row.cells[index] for row in self.rows]

    @cached_property
    def keys(self) -> list[str]:
        """Empty for a column with no name, or with a number for one."""
        names = self.names or [""] * self.width
        keys = ["" if name.isdigit() else name_key(name) for name in names]
        # Beside `text`, `_text` is another column.
        return [name if key and key in names else key for name, key in zip(names, keys, strict=True)]

    @property
    def top(self) -> list[Row]:
        return [Row(self.names_line, self.names), *self.rows] if self.names and self.names_line else self.rows

    def place(self, path: Path, line: int) -> str:
        return f"{path}:{line}" if self.unit == "line" else f"{path}, {self.unit} {line},"

    def setting(self, index: int) -> str | int:
        """What picks this column in a recipe."""
        key = self.keys[index]
        return self.names[index] if self.names and key and self.keys.count(key) == 1 else index

    def title(self, index: int) -> str:
        return f'"{name}"' if isinstance(name := self.setting(index), str) else f"column {index}"


def name_key(name: str) -> str:
    """Makes `Text Pair`, `text-pair` and `text_pair` one name."""
    return re.sub(r"[\W_]+", "", name.casefold())


def line_rows(text: str) -> list[Row]:
    return [Row(number, [line.strip()]) for number, line in enumerate(text.split("\n"), 1) if line.strip()]


def json_table(text: str, path: Path) -> Sheet:
    """Each line is an object, a list of cells, or a text."""
    if _is_one_array(text, path):
        raise StepError(
            f"{path} holds one JSON array", hint="Write each row as a JSON object on its own line."
        )
    records = {line: parse_json(source, path, line) for line, [source] in line_rows(text)}
    objects = [record for record in records.values() if isinstance(record, dict)]
    # Rows may spell a name differently. But `id` and `_id` in one row are two columns.
    twice = {key for record in objects for key, count in Counter(map(name_key, record)).items() if count > 1}

    def column_of(name: str) -> str:
        return name if name_key(name) in twice else name_key(name)

    names = {column_of(name): name for record in objects for name in record}
    rows = []
    for line, record in records.items():
        if isinstance(record, dict):
            by_key = {column_of(name): value for name, value in record.items()}
            rows.append(Row(line, [by_key.get(key) for key in names]))
        elif objects:
            raise StepError(f"{path}:{line} is not a JSON object", hint="Write every line like the others.")
        else:
            rows.append(Row(line, record if isinstance(record, list) else [record]))
    require_one_width(rows, path)
    return Sheet(list(names.values()) if objects else None, rows)


def _is_one_array(text: str, path: Path) -> bool:
    """As opposed to a file of one row, which is two texts and a label at most."""
    try:
        whole = parse_json(text, path) if text.lstrip().startswith("[") else []
    except StepError:
        return False
    has_lines = "\n" in text.strip()
    return (has_lines and bool(whole)) or len(whole) > 3 or any(isinstance(item, dict) for item in whole)


def delimited_rows(text: str, path: Path) -> list[Row]:
    """The rows that are not empty, split at whichever delimiter makes the most of them equally wide."""
    delimiters = "\t" if path.suffix.lower() == ".tsv" else _DELIMITERS
    if declared := _DECLARED_DELIMITER.match(text):
        delimiters, text = declared[1], text[declared.end() :]
    readings = []
    for delimiter in delimiters:
        with suppress(StepError):
            readings.append(_quoted_rows(text, delimiter, path))
    if delimiters == "\t":
        # The first wins a tie. Quotes that span a tab were not meant as a pair.
        spans_tabs = any("\t" in cell for rows in readings for row in rows for cell in row.cells)
        readings.insert(0 if spans_tabs else 1, _unquoted_rows(text))
    best = max(readings, key=_regularity, default=[])
    if delimiters == "\t" and "\t" not in text and len(best) > 1:
        _refuse_other_delimiters(text, path)
    if _regularity(best) > 0 or delimiters == "\t":
        return best
    # One column, or a mistake that the usual delimiter describes best.
    return _quoted_rows(text, delimiters[-1], path)


def row_readers(text: str, path: Path) -> list[Callable[[Iterable[str]], Iterator[Row]]]:
    """The ways in which `delimited_rows` may have read `text`, for the lines of a file that starts so."""
    if declared := _DECLARED_DELIMITER.match(text):
        return [partial(_each_quoted_row, declared[1], path)]
    if path.suffix.lower() == ".tsv":
        return [_each_unquoted_row, partial(_each_quoted_row, "\t", path)]
    return [partial(_each_quoted_row, delimiter, path) for delimiter in reversed(_DELIMITERS)]


def usual_width(rows: list[Row]) -> int:
    counts = Counter(len(row.cells) for row in rows)
    return max(counts, key=lambda width: (counts[width], width), default=0)


def require_one_width(rows: list[Row], path: Path) -> None:
    width = usual_width(rows)
    for line, cells in rows:
        if len(cells) != width:
            raise StepError(
                f"{path}:{line} has {len(cells)} cell{'s' * (len(cells) != 1)}, and most rows have {width}",
                hint="Put quotes around a text that holds the delimiter, and remove notes and totals. "
                "A file with one text on each line should end in .txt.",
            )


def _refuse_other_delimiters(text: str, path: Path) -> None:
    for delimiter in _DELIMITERS[1:]:
        if all(delimiter in line for _, [line] in line_rows(text)):
            raise StepError(
                f'{path} has no tabs, but a "{delimiter}" on every line',
                hint="Name it .csv if that divides the columns, or .txt if each line is one text.",
            )


def _regularity(rows: list[Row]) -> float:
    width = usual_width(rows)
    return sum(len(row.cells) == width for row in rows) / len(rows) if width > 1 else 0


def _quoted_rows(text: str, delimiter: str, path: Path) -> list[Row]:
    csv.field_size_limit(max(len(text), csv.field_size_limit()))
    return list(_each_quoted_row(delimiter, path, io.StringIO(text)))


def _unquoted_rows(text: str) -> list[Row]:
    return list(_each_unquoted_row(text.split("\n")))


def _each_quoted_row(delimiter: str, path: Path, lines: Iterable[str]) -> Iterator[Row]:
    reader, line = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True), 1
    try:
        for cells in reader:
            if any(stripped := [cell.strip() for cell in cells]):
                yield Row(line, stripped)
            line = reader.line_num + 1
    except csv.Error as error:
        raise StepError(
            f"{path}:{line} is not a valid row: {error}",
            hint='Close each quoted text, and write a quote inside one as "".',
        ) from None


def _each_unquoted_row(lines: Iterable[str]) -> Iterator[Row]:
    """Most .tsv files do not escape quotes, so one that opens a text must not swallow the next lines."""
    for number, line in enumerate(lines, 1):
        if any(cells := [_unquote(cell.strip()) for cell in line.split("\t")]):
            yield Row(number, cells)


def _unquote(cell: str) -> str:
    quoted = _QUOTED.fullmatch(cell)
    return quoted[1].replace('""', '"').strip() if quoted else cell
