"""Reads a user's data file as the rows that a model takes."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from engine import StepError
from steps.artifacts import ModelInfo
from steps.files.data_file import DataFile
from steps.files.text_files import EncodingError, read_text
from steps.samples.arrays import read_arrays
from steps.samples.clues import Model
from steps.samples.columns import Pairs, label_columns, stated_columns, text_columns
from steps.samples.conll import conll_table
from steps.samples.data import Arrays, Texts, takes_pairs
from steps.samples.doccano import prompted
from steps.samples.doubt import DoubtError, Settings, as_yaml
from steps.samples.header import refuse_undivided, split_header
from steps.samples.parquet import parquet_table
from steps.samples.squad import squad_table
from steps.samples.tables import Row, Sheet, delimited_rows, json_table, line_rows
from steps.tasks import task_named
from steps.tasks.parts.labels import class_number
from steps.wording import some

EACH_LINE = "a text on each line"
WHOLE_FILES: dict[str, Callable[[DataFile], Sheet]] = {
    ".conll": conll_table,
    ".json": squad_table,
    ".parquet": parquet_table,
}
"""The readers of the formats that do not have a row on each line."""
_CODE_PAGES = {"If it is Western European": {"encoding": "cp1252"}, "If it is Chinese": {"encoding": "gbk"}}


def read_data(
    file: DataFile, info: ModelInfo, *, option: str, spell: Callable[[Settings], str] | None = None
) -> Texts | Arrays:
    """Errors point at `option`, which named the file. `spell` writes settings for a user with no recipe."""
    with advising(file, option, spell) as advised:
        if file.suffix == ".npz":
            return read_arrays(file, info)
        read = WHOLE_FILES.get(file.suffix)
        table = read(file) if read else read_table(read_text(file.path, file.encoding), file, info)
        asks = task_named(info.task).takes_schema and takes_pairs(info)
        data = (prompted(table, file) if asks else None) or texts_in(table, file, info)[0]
    return replace(data, doubt=advised(data.doubt)) if isinstance(data.doubt, DoubtError) else data


@contextmanager
def advising(
    file: DataFile, option: str, spell: Callable[[Settings], str] | None
) -> Iterator[Callable[[DoubtError], StepError]]:
    """Makes each doubt about `file` an error that says how to settle it, and lends the function that does."""

    def advised(doubt: DoubtError) -> StepError:
        hint = doubt.advice(file, spell or (lambda settings: f"{option}: {as_yaml(settings)}"))
        if file.suffix == ".txt" and doubt.ways is not _CODE_PAGES:
            hint = "It is read as a table if each line has a tab. To say which columns to read, name it .tsv."
        return StepError(doubt.message, hint=hint, option=option)

    try:
        yield advised
    except EncodingError as error:
        raise advised(DoubtError(error.message, _CODE_PAGES, hint="Or save it as UTF-8.")) from None
    except DoubtError as doubt:
        raise advised(doubt) from None
    except StepError as error:
        raise StepError(error.message, hint=error.hint, option=option) from None


def texts_in(table: Sheet, file: DataFile, info: ModelInfo) -> tuple[Texts, list[int]]:
    """And the columns that they are from."""
    model, pairs = Model.of(info), _pairs(info)
    if not table.rows or not table.width:
        raise StepError(f"{file.path} has no rows", hint="Give a file with at least one text.")
    refuse_undivided(table, file)
    stated = stated_columns(table, file)
    texts = text_columns(table, stated, file, model, pairs)
    if len(texts) == 2 and pairs == "impossible":
        raise DoubtError(
            f"{file.path} holds pairs of texts, and the model takes single ones",
            {} if file.text_pair is not None else {"To read the first": {"text": table.setting(texts[0])}},
            hint="To read both, set `pairs: true` in attach_tokenizer.",
        )
    labels, doubt = stated.get("label", []), None
    try:
        labels = labels or label_columns(table, texts, model)
    except DoubtError as error:  # Only those who score need the labels.
        doubt = error
    cells = table.column(texts[0])
    data = Texts(
        texts=_texts(table, texts[0], file),
        pairs=_texts(table, texts[1], file) if texts[1:] else None,
        labels=_labels(table, labels, file, model) if labels else None,
        lines=[row.line for row in table.rows],
        words=cells if all(isinstance(cell, list) for cell in cells) else None,
        reading=_describe(table, texts, labels, doubt),
        doubt=doubt,
        unit=table.unit,
    )
    if data.pairs and task_named(info.task).embeds and pairs != "needed":
        data = replace(data, texts=data.texts + data.pairs, pairs=None, lines=data.lines * 2, unpaired=True)
    return data, texts


def read_table(text: str, file: DataFile, info: ModelInfo) -> Sheet:
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise StepError(
            f"{file.path}:{line} has a zero byte, so this is not a text file",
            hint="Export it as CSV, in UTF-8.",
        )
    match file.suffix:
        case ".txt" if not all("\t" in line for _, [line] in line_rows(text)):
            return Sheet(None, line_rows(text))
        case ".jsonl":
            return json_table(text, file.path)
        case _:
            return split_header(delimited_rows(text, file.path), file, Model.of(info))


def _pairs(info: ModelInfo) -> Pairs:
    if takes_pairs(info):
        return "needed"
    return "possible" if info.text is None or task_named(info.task).embeds else "impossible"


def _texts(table: Sheet, index: int, file: DataFile) -> list[str]:
    texts = list(texts_of(table.rows, table, index, file))
    if not any(texts):
        raise StepError(f"{table.title(index)} of {file.path} is empty", hint="Name the column of texts.")
    return texts


def texts_of(rows: Iterable[Row], table: Sheet, index: int, file: DataFile) -> Iterator[str]:
    for line, cells in rows:
        cell = cells[index]
        words = cell if isinstance(cell, list) else [cell]
        if not all(map(_is_text, words)):
            raise StepError(
                f"{table.place(file.path, line)} has no text in {table.title(index)}, but {ascii(cell)[:60]}",
                hint="A text is a string of whole Unicode characters, or a list of words.",
            )
        yield " ".join(words)


def _is_text(value: Any) -> bool:
    """JSON can spell half of a surrogate pair, which no tokenizer takes."""
    return isinstance(value, str) and value.encode(errors="replace").decode() == value


def _labels(table: Sheet, columns: list[int], file: DataFile, model: Model) -> list[Any]:
    """Columns for each class become a list of 0 and 1, in the model's order."""
    classes = [model.find(table.names[i]) if table.names and table.keys[i] else None for i in columns]
    if len(columns) == 1 and not (model.is_multi_label and classes[0] is not None):
        return _by_name(table.column(columns[0]), table.classes.get(columns[0], []), model)
    if not model.is_multi_label:
        raise StepError(
            "label names several columns, and the model is not multi-label",
            hint="Name one. Or set `problem_type: multi_label_classification` with patch_config.",
        )
    if len(columns) != model.count:
        raise StepError(
            f"label names {len(columns)} of the columns for the model's {model.count} classes",
            hint=f"List one for each class, as in label: {as_yaml(model.names or ['first', 'second'])}.",
        )
    if set(classes) == set(range(model.count)):
        columns = [columns[classes.index(index)] for index in range(model.count)]
    rows = [[class_number(str(cells[i]), 2) for i in columns] for _, cells in table.rows]
    for (line, cells), flags in zip(table.rows, rows, strict=True):
        if None in flags:
            index = columns[flags.index(None)]
            message = f"{table.place(file.path, line)} has {cells[index]!r:.60} in {table.title(index)}"
            raise StepError(message, hint="A class's column holds 0 or 1 in every row.")
    return rows


def _by_name(cells: list[Any], names: list[str], model: Model) -> list[Any]:
    """A data set may number its classes in another order than the model does."""
    if all(model.find(name) in (None, number) for number, name in enumerate(names)):
        return cells

    def named(cell: Any) -> Any:
        if isinstance(cell, list):
            return list(map(named, cell))
        return names[cell] if isinstance(cell, int) and 0 <= cell < len(names) else cell

    return list(map(named, cells))


def _describe(table: Sheet, texts: list[int], labels: list[int], doubt: DoubtError | None) -> str:
    if table.width == 1 and table.names is None:
        return EACH_LINE
    parts = {"text": texts[:1], "text_pair": texts[1:], "label": labels}
    uses = ", ".join(f"{part} from {some([*map(table.title, at)])}" for part, at in parts.items() if at)
    if rest := [
        table.title(i) for i in range(table.width) if i not in texts + labels and any(table.column(i))
    ]:
        uses += f"; not read: {some(rest, 8)}"
    if doubt:
        ways = (f"`label: {as_yaml(way['label'])}`" for way in doubt.ways.values())
        uses += f"; the labels are in doubt, so none is scored until you set {' or '.join(ways)}"
    if empty := [str(line) for line, cells in table.rows if not cells[texts[0]]]:
        uses += f"; the text is empty on {table.unit} {some(empty)}"
    if (table.names_line or 1) > 1:
        return f"header on line {table.names_line}, {uses}"
    return uses if table.names else f"no header, {uses}"
