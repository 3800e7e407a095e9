"""Tells a .csv or .tsv file's examples from its header, title and totals."""

import re
from itertools import chain

from engine import StepError
from steps.files.data_file import DataFile
from steps.samples.columns import USUAL_NAMES
from steps.samples.tables import Row, Sheet, is_number, name_key, require_one_width, usual_width

_USUAL = frozenset(chain(*USUAL_NAMES.values()))
# Words of the names that people give columns. They show a header, but choose no column.
_HEADINGS = _USUAL | {
    *("review", "comment", "message", "tweet", "title", "body", "content", "answer", "id"),
    *("sentiment", "category", "topic", "intent", "rating", "stars"),
}
# What spreadsheets and data frames write where a number is lacking.
_NO_NUMBER = re.compile(r"-*|n/?a|nan|null|none|-?inf(inity)?|#[a-z].*", re.IGNORECASE)
_LONGEST_NAME_WORDS = 3
_MOST_TITLE_ROWS = 20


def split_header(rows: list[Row], file: DataFile) -> Sheet:
    """Take off the row of names, if there is one, with any title above it."""
    if not rows:
        return Sheet(None, rows)
    start = _below_title(rows, file)
    if _is_header(rows[start:], file) if file.header is None else file.header:
        require_one_width(rows[start:], file.path)
        table = Sheet(rows[start].cells, rows[start + 1 :], rows[start].line if start else None)
    else:
        require_one_width(rows, file.path)
        table = Sheet(None, rows)
    if file.header is None:
        _refuse_doubtful_top(table, start, file)
    if len(table.rows) > 1 and _is_total(table.rows[-1].cells):
        raise StepError(
            f"{file.path}:{rows[-1].line} looks like a spreadsheet's total",
            hint="Remove it. If it is an example, move it up a row.",
        )
    return table


def _below_title(rows: list[Row], file: DataFile) -> int:
    """The first row that holds known names, or else the first that is as full as a header would be."""
    known = _USUAL | {name_key(name) for name in _stated_names(file)}
    width = usual_width(rows)

    def holds_names(index: int) -> bool:
        # One name alone may be an example, unless an empty row sets it off from a title.
        keys = {name_key(cell) for cell in rows[index].cells if cell}
        is_set_off = index == 1 and rows[1].line > rows[0].line + 1
        return len(keys & known) >= 2 or (is_set_off and keys <= known)

    top = [i for i, row in enumerate(rows[:_MOST_TITLE_ROWS]) if len(row.cells) == width]
    full = (i for i in top if sum(map(bool, rows[i].cells)) >= min(width, 2))
    return next(chain(filter(holds_names, top), full), 0)


def _stated_names(file: DataFile) -> list[str]:
    return [name for name in (file.text, file.text_pair, file.label) if isinstance(name, str)]


def _is_header(rows: list[Row], file: DataFile) -> bool:
    """Whether the first of `rows` names the columns."""
    if _stated_names(file):
        return True
    return _may_be_names(rows[0].cells) and (_are_known_names(rows[0].cells) or _stands_out(rows))


def _may_be_names(cells: list[str]) -> bool:
    return not any(is_number(cell) or len(cell.split()) > _LONGEST_NAME_WORDS for cell in cells)


def _are_known_names(cells: list[str]) -> bool:
    """One usual name is enough. Other headings may be classes too, so it takes two."""
    headings = [cell for cell in cells if cell and _HEADINGS.issuperset(map(name_key, cell.split()))]
    return not _USUAL.isdisjoint(map(name_key, cells)) or len(headings) >= 2


def _stands_out(rows: list[Row]) -> bool:
    """The first row has a word above numbers, or single words above sentences and above other classes."""
    columns = [(top, below) for top, *below in zip(*(row.cells for row in rows), strict=False) if below]
    if any(not _NO_NUMBER.fullmatch(top) and _mostly(list(map(is_number, below))) for top, below in columns):
        return True
    return (
        all(" " not in top and not top.endswith((".", "!")) for top, _ in columns)
        and any(_mostly([" " in cell for cell in below]) for _, below in columns)
        and any(top and top not in below and 2 * len(set(below)) <= len(below) for top, below in columns)
    )


def _mostly(flags: list[bool]) -> bool:
    return 2 * sum(flags) > len(flags)


def _refuse_doubtful_top(table: Sheet, start: int, file: DataFile) -> None:
    """A first row that is neither plainly an example nor plainly something else."""
    if table.names is None and start:
        raise StepError(
            f"{file.path}:{table.rows[0].line} looks like a title, and no header follows it",
            hint="Remove it. If it is an example, move it down, or set `header: false`.",
        )
    is_guessed = table.names and not (_stated_names(file) or _are_known_names(table.names))
    if is_guessed and _may_be_names(table.rows[0].cells) and _stands_out(table.rows):
        raise StepError(
            f"{file.path}:{table.rows[0].line} looks like a second row of column names",
            hint="Keep one such row. If it is an example, set `header: true`.",
        )


def _is_total(cells: list[str]) -> bool:
    words = [name_key(cell) for cell in cells if cell and not is_number(cell)]
    return len(cells) > 1 and len(words) == 1 and words[0] in ("total", "grandtotal", "sum", "average")
