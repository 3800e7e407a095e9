"""Reads a user's data file as the rows that a model takes."""

from dataclasses import replace
from typing import Any

from engine import StepError
from steps.artifacts import ModelInfo
from steps.files.data_file import DataFile
from steps.files.text_files import EncodingError, read_text
from steps.samples.arrays import read_arrays
from steps.samples.columns import Columns, Pairs, choose_columns
from steps.samples.data import Arrays, Texts, takes_pairs
from steps.samples.header import split_header
from steps.samples.tables import Sheet, delimited_rows, json_table, line_rows
from steps.tasks import task_named
from steps.wording import some


def read_data(file: DataFile, info: ModelInfo, *, option: str) -> Texts | Arrays:
    """Errors point at `option`, the step's option that named the file."""
    try:
        return read_arrays(file, info) if file.path.suffix.lower() == ".npz" else _read_texts(file, info)
    except EncodingError as error:
        hint = f"Save it as UTF-8, or name its code page: {{path: {file.path.name}, encoding: cp1252}}."
        raise StepError(error.message, hint=hint, option=option) from None
    except StepError as error:
        raise StepError(error.message, hint=error.hint, option=option) from None


def _read_texts(file: DataFile, info: ModelInfo) -> Texts:
    table = _read_table(file)
    if not table.rows or not table.width:
        raise StepError(f"{file.path} has no rows", hint="Give a file with at least one text.")
    pairs = _pairs(info)
    columns = choose_columns(table, file, pairs)
    if columns.text_pair is not None and pairs == "impossible":
        raise StepError(
            f"{file.path} holds pairs of texts, and the model takes single ones",
            hint="Set `pairs: true` in attach_tokenizer, or name one column as `text`.",
        )
    cells = table.column(columns.text)
    data = Texts(
        texts=_texts(table, columns.text, file),
        pairs=None if columns.text_pair is None else _texts(table, columns.text_pair, file),
        labels=None if columns.label is None else table.column(columns.label),
        lines=[row.line for row in table.rows],
        words=cells if all(isinstance(cell, list) for cell in cells) else None,
        reading=_describe(table, columns),
    )
    if data.pairs and task_named(info.task).embeds and pairs != "needed":
        return replace(data, texts=data.texts + data.pairs, pairs=None, lines=data.lines * 2, unpaired=True)
    return data


def _read_table(file: DataFile) -> Sheet:
    text = read_text(file.path, file.encoding)
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise StepError(
            f"{file.path}:{line} has a zero byte, so this is not a text file",
            hint="Export it as CSV, in UTF-8.",
        )
    match file.path.suffix.lower():
        case ".txt":
            return Sheet(None, line_rows(text))
        case ".jsonl":
            return json_table(text, file.path)
        case _:
            return split_header(delimited_rows(text, file.path), file)


def _pairs(info: ModelInfo) -> Pairs:
    if takes_pairs(info):
        return "needed"
    return "possible" if info.text is None or task_named(info.task).embeds else "impossible"


def _texts(table: Sheet, index: int, file: DataFile) -> list[str]:
    texts = []
    for line, cells in table.rows:
        cell = cells[index]
        words = cell if isinstance(cell, list) else [cell]
        if not all(map(_is_text, words)):
            raise StepError(
                f"{file.path}:{line} has no text in {_column_name(table, index)}, but {ascii(cell)[:60]}",
                hint="A text is a string of whole Unicode characters, or a list of words.",
            )
        texts.append(" ".join(words))
    if not any(texts):
        raise StepError(
            f"{_column_name(table, index)} of {file.path} is empty", hint="Name the column of texts."
        )
    return texts


def _is_text(value: Any) -> bool:
    """JSON can spell half of a surrogate pair, which no tokenizer takes."""
    return isinstance(value, str) and value.encode(errors="replace").decode() == value


def _describe(table: Sheet, columns: Columns) -> str:
    if table.width == 1 and table.names is None:
        return "a text on each line"
    chosen = [(part, index) for part, index in vars(columns).items() if index is not None]
    uses = ", ".join(f"{part} from {_column_name(table, index)}" for part, index in chosen)
    if empty := [str(line) for line, cells in table.rows if not cells[columns.text]]:
        uses += f"; the text is empty on line {some(empty)}"
    if table.names_line:
        return f"header on line {table.names_line}, {uses}"
    return uses if table.names else f"no header, {uses}"


def _column_name(table: Sheet, index: int) -> str:
    return f'"{table.names[index]}"' if table.names else f"column {index}"
