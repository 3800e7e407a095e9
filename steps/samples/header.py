"""Tells a .csv or .tsv file's examples from its header, title and totals."""

import re
from itertools import chain

from engine import StepError
from steps.files.data_file import DataFile
from steps.samples.clues import Model, are_classes, is_known, is_lacking, is_number, mostly, word_count
from steps.samples.doubt import DoubtError
from steps.samples.tables import Row, Sheet, name_key, require_one_width, usual_width

_LONGEST_NAME_WORDS = 3
_MOST_TITLE_ROWS = 20
_ABOVE = (
    "If it is a title, remove it. If it is the header, put quotes around each text that holds the delimiter."
)


def split_header(rows: list[Row], file: DataFile, model: Model) -> Sheet:
    """Take off the row of names, if there is one, with any title above it."""
    if not rows:
        return Sheet(None, rows)
    stated = {name_key(column) for _, column in file.columns if isinstance(column, str)}
    start = 0 if file.header is False else _below_title(rows, stated)
    require_one_width(rows[start:], file.path)
    has_header = file.header if file.header is not None else bool(stated) or _is_header(rows[start:], model)
    if has_header is None or (start and not has_header):
        ways = (
            {} if has_header is False else {f"If line {rows[start].line} names the columns": {"header": True}}
        )
        if len(rows[0].cells) == len(rows[start].cells):
            ways["If every row is an example"] = {"header": False}
        what = "looks like a title, and no header follows it" if start else "may be a header or an example"
        raise DoubtError(f"{file.path}:{rows[0].line} {what}", ways, rows, _ABOVE if start else "")
    if not has_header:
        table = Sheet(None, rows)
    else:
        table = Sheet(rows[start].cells, rows[start + 1 :], rows[start].line)
        if file.header is None and len(table.rows) > 1 and table.width > 1 and _is_header(table.rows, model):
            message = f"{file.path}:{table.rows[0].line} looks like a second row of column names"
            raise DoubtError(
                message, {"If it is an example": {"header": True}}, rows, "Or keep one such row."
            )
    _refuse_strays(table, file)
    return table


def refuse_undivided(table: Sheet, file: DataFile) -> None:
    """A table that was read as one column, for its name gave the wrong delimiter."""
    for line, cells in table.top[:_MOST_TITLE_ROWS]:
        if len(cells) == 1 and sum(map(is_known, set(re.split(r"[\t;|,](?! )", str(cells[0]))))) >= 2:
            raise StepError(f"{file.path}:{line} looks like a table's header", hint="Name the file .csv.")


def _below_title(rows: list[Row], stated: set[str]) -> int:
    """The first row that holds known names, or else the first that is as full as a header would be."""
    width = usual_width(rows)

    def holds_names(index: int) -> bool:
        # One name alone may be an example, unless an empty row sets it off from a title.
        known = {cell for cell in rows[index].cells if is_known(cell) or name_key(cell) in stated}
        return len(known) >= (
            1 if index and width == 1 and rows[index].line > rows[index - 1].line + 1 else 2
        )

    top = [i for i, row in enumerate(rows[:_MOST_TITLE_ROWS]) if len(row.cells) == width]
    full = (i for i in top if sum(map(bool, rows[i].cells)) >= min(width, 2))
    return next(chain(filter(holds_names, top), full), 0)


def _is_header(rows: list[Row], model: Model) -> bool | None:
    """Each cell of the first row may speak for a name or for a value. None unless all that speak agree."""
    tops = rows[0].cells
    # pandas numbers the columns that have no names.
    if sum(map(is_known, set(tops))) >= 2 or list(filter(None, tops)) == list(
        map(str, range(len(tops) - tops.count("")))
    ):
        return True
    columns = [(top, [row.cells[i] for row in rows[1:]]) for i, top in enumerate(tops) if top]
    votes = {_is_name(top, below, model) for top, below in columns} - {None}
    if votes:
        return votes.pop() if len(votes) == 1 else None
    is_like_the_rest = all(
        not are_classes(below) and not mostly(lambda cell: word_count(cell) > word_count(top), below)  # noqa: B023
        for top, below in columns
    )
    return False if is_like_the_rest else None


def _is_name(top: str, below: list[str], model: Model) -> bool | None:
    if mostly(is_number, below):
        return not (is_number(top) or is_lacking(top))
    if is_number(top) or top in below or model.is_name(top):
        return False
    if is_known(top):
        return True
    return False if word_count(top) > _LONGEST_NAME_WORDS or top.endswith(tuple(".!。！")) else None


def _refuse_strays(table: Sheet, file: DataFile) -> None:
    for line, cells in table.rows:
        if cells == table.names and table.width > 1:
            raise StepError(f"{file.path}:{line} repeats the header", hint="Remove that row.")
    for line, cells in table.rows[1:][-1:]:
        words = [name_key(cell) for cell in cells if cell and not is_number(cell)]
        if len(cells) > 1 and words in (["total"], ["grandtotal"], ["sum"], ["average"]):
            raise StepError(
                f"{file.path}:{line} looks like a spreadsheet's total",
                hint="Remove it. If it is an example, move it up a row.",
            )
