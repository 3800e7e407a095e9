"""Finds a table's header, and its columns of texts and labels."""

import re
from dataclasses import dataclass
from itertools import chain
from typing import Any, Literal

from engine import StepError, did_you_mean
from steps.common.data_file import DataFile
from steps.common.samples.tables import Row, Table, name_key, require_one_width, usual_width

Pairs = Literal["needed", "possible", "impossible"]

# In order of preference, as `name_key` spells them.
_USUAL_NAMES = {
    "text": ["text", "sentence", "text1", "texta", "sentence1", "premise", "question", "query", "tokens"],
    "text_pair": ["textpair", "text2", "textb", "sentence2", "hypothesis", "context", "passage"],
    "label": ["label", "labels", "score", "goldlabel", "nertags", "tags", "class", "target"],
}
_NUMBER = re.compile(r"[-+−]?[.,]?\d[\d.,]*(e[-+]?\d+)?", re.IGNORECASE)
_LONGEST_NAME_WORDS = 3
_MOST_TITLE_ROWS = 20


@dataclass(frozen=True)
class Columns:
    text: int
    text_pair: int | None
    label: int | None


def split_header(rows: list[Row], file: DataFile) -> Table:
    """Take off the row of names, if there is one, with any title above it."""
    start = _below_title(rows, file)
    has_header = file.header
    if has_header is None:
        has_header = bool(rows) and _is_header(rows[start].cells, rows[start + 1 :], file)
    table = Table(rows[start].cells, rows[start + 1 :]) if has_header and rows else Table(None, rows)
    require_one_width(rows[start:] if has_header else rows, file.path)
    if len(table.rows) > 1 and _is_total(table.rows[-1].cells):
        raise StepError(
            f"{file.path}:{rows[-1].line} looks like a spreadsheet's total",
            hint="Remove it. If it is an example, move it up a row.",
        )
    return table


def choose_columns(table: Table, file: DataFile, pairs: Pairs) -> Columns:
    """The columns that `file` names, then those with usual names, then those that hold the longest texts."""
    chosen = {part: _named(table, file, part) for part in _USUAL_NAMES if getattr(file, part) is not None}
    if len(set(chosen.values())) < len(chosen):
        raise StepError(f"one column of {file.path} is given two uses", hint="Name a different one for each.")
    keys = [name_key(name) for name in table.names or []]
    for part, names in _USUAL_NAMES.items():
        usual = [
            keys.index(name) for name in names if name in keys and keys.index(name) not in chosen.values()
        ]
        # Naming the text alone is how to leave out a second text that the model does not take.
        if usual and not (part == "text_pair" and pairs != "needed" and file.text is not None):
            chosen.setdefault(part, usual[0])

    free = [
        i for i in range(table.width) if i not in chosen.values() and any(map(_is_filled, table.column(i)))
    ]
    wordy = sorted((i for i in free if _holds_texts(table.column(i))), key=lambda i: -_length(table, i))
    is_scored_pairs = not chosen and len(wordy) == 2 and len(free) == 3
    parts = (
        ["text", "text_pair"] if pairs == "needed" or (pairs == "possible" and is_scored_pairs) else ["text"]
    )
    missing = [part for part in parts if part not in chosen]
    if table.width == 1 and not chosen:
        wordy = [0]
    if len(wordy) < len(missing):
        raise StepError(
            f"{file.path} has no column for {missing[-1]}",
            hint=f"The model takes {' and '.join(parts)}. Name the column: {_example(file, missing[-1])}.",
        )
    chosen.update(zip(missing, sorted(wordy[: len(missing)]), strict=True))
    rest = [i for i in free if i not in chosen.values()]
    if table.names is None and len(rest) == 1:
        chosen.setdefault("label", rest[0])
    return Columns(chosen["text"], chosen.get("text_pair"), chosen.get("label"))


def _below_title(rows: list[Row], file: DataFile) -> int:
    """The first row that holds two known names, or else the first that is as full as a header would be."""
    known = {name for names in _USUAL_NAMES.values() for name in names}
    known |= {name_key(name) for name in (file.text, file.text_pair, file.label) if isinstance(name, str)}
    width = usual_width(rows)
    top = [(i, row.cells) for i, row in enumerate(rows[:_MOST_TITLE_ROWS]) if len(row.cells) == width]
    named = (i for i, cells in top if len(known.intersection(map(name_key, cells))) >= 2)
    full = (i for i, cells in top if sum(map(bool, cells)) >= min(width, 2))
    return next(chain(named, full), 0)


def _is_header(cells: list[str], below: list[Row], file: DataFile) -> bool:
    if any(isinstance(getattr(file, part), str) for part in _USUAL_NAMES):
        return True
    if any(map(_is_number, cells)) or any(len(cell.split()) > _LONGEST_NAME_WORDS for cell in cells):
        return False
    if any(name_key(cell) in names for cell in cells for names in _USUAL_NAMES.values()):
        return True
    columns = zip(*(row.cells for row in below), strict=False)
    return any(name and all(map(_is_number, column)) for name, column in zip(cells, columns, strict=False))


def _is_total(cells: list[str]) -> bool:
    words = [name_key(cell) for cell in cells if cell and not _is_number(cell)]
    return len(cells) > 1 and len(words) == 1 and words[0] in ("total", "grandtotal", "sum", "average")


def _named(table: Table, file: DataFile, part: str) -> int:
    column: int | str = getattr(file, part)
    if isinstance(column, int):
        if column >= table.width:
            raise StepError(
                f"{file.path} has no column {column} for {part}",
                hint=f"Its columns are numbered 0 to {table.width - 1}.",
            )
        return column
    if table.names is None:
        raise StepError(
            f'{file.path} has no column names, so none is "{column}"',
            hint=f"Give the column's position, as in {_example(file, part)}.",
        )
    found = [i for i, name in enumerate(table.names) if name == column] or [
        i for i, name in enumerate(table.names) if name_key(name) == name_key(column)
    ]
    if not found:
        raise StepError(f'{file.path} has no column "{column}"', hint=did_you_mean(column, table.names))
    if len(found) > 1:
        raise StepError(f'{file.path} has {len(found)} columns named "{column}"', hint="Give its position.")
    return found[0]


def _example(file: DataFile, part: str) -> str:
    return f"{{path: {file.path.name}, {part}: 1}}"


def _is_filled(cell: Any) -> bool:
    return cell not in (None, "")


def _is_number(cell: Any) -> bool:
    return _NUMBER.fullmatch(str(cell)) is not None


def _holds_texts(column: list[Any]) -> bool:
    return any(isinstance(cell, str | list) and _is_filled(cell) and not _is_number(cell) for cell in column)


def _length(table: Table, index: int) -> int:
    """Labels repeat, so counting each value once tells even long ones from short texts."""
    return sum(map(len, set(map(str, table.column(index)))))
