"""Reads the texts of a file of any size. Its first rows settle how, and the rest is never held at once."""

import csv
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

from engine import StepError
from steps.artifacts import ModelInfo
from steps.files.data_file import DataFile
from steps.files.text_files import parse_json, read_lines
from steps.samples.data import Texts
from steps.samples.doubt import Settings
from steps.samples.files import WHOLE_FILES, advising, read_table, texts_in, texts_of
from steps.samples.parquet import parquet_rows, parquet_table
from steps.samples.tables import Row, Sheet, name_key, row_readers

HEAD = 2**20
"""How many characters settle the reading."""
_HEAD_ROWS = 2048
_LONGEST_CELL = 2**26

Example = tuple[str, str | None]


@dataclass(frozen=True)
class Stream:
    count: int
    examples: Callable[[], Iterator[Example]]
    reading: str = ""

    @classmethod
    def of(cls, data: Texts) -> Self:
        pairs: Sequence[str | None] = data.pairs or [None] * len(data.texts)
        return cls(len(data.texts), lambda: zip(data.texts, pairs, strict=True), data.reading)


def stream_texts(file: DataFile, info: ModelInfo, *, option: str, spell: Callable[[Settings], str]) -> Stream:
    """All of the file is checked first, so that a fault near its end wastes no work."""
    with advising(file, option, spell):
        table, rows = _opened(file, info)
        data, columns = texts_in(table, file, info)
        if rows is None:
            return Stream.of(data)

        def examples() -> Iterator[Example]:
            for chosen in [columns[:1], columns[1:]] if data.unpaired else [columns]:
                for row in rows():
                    if row.line >= table.rows[0].line:
                        first, *second = _texts(row, table, chosen, file)
                        yield first, next(iter(second), None)

        return Stream(sum(1 for _ in examples()), examples, data.reading)


def _opened(file: DataFile, info: ModelInfo) -> tuple[Sheet, Callable[[], Iterator[Row]] | None]:
    """The first rows and, unless those are all, what reads the file from its start."""
    if file.suffix == ".parquet":
        return parquet_table(file, _HEAD_ROWS), partial(parquet_rows, file)
    if read_whole := WHOLE_FILES.get(file.suffix):
        return read_whole(file), None
    head, is_whole = _head(file)
    table = read_table(head, file, info)
    if is_whole:
        return table, None
    read = _reader(table, head, file)
    return table, lambda: read(read_lines(file.path, file.encoding))


def _head(file: DataFile) -> tuple[str, bool]:
    """The first lines, up to one that leaves no quote open, and whether those are all."""
    lines: list[str] = []
    size = quotes = 0
    for line in read_lines(file.path, file.encoding):
        if size > HEAD and (quotes % 2 == 0 or size > 2 * HEAD):
            return "".join(lines), False
        lines.append(line)
        size, quotes = size + len(line), quotes + line.count('"')
    return "".join(lines), True


def _reader(table: Sheet, head: str, file: DataFile) -> Callable[[Iterable[str]], Iterator[Row]]:
    """The one that made `table` of `head`."""
    if file.suffix == ".jsonl":
        return partial(_json_rows, table, file)
    csv.field_size_limit(max(_LONGEST_CELL, csv.field_size_limit()))
    readers = row_readers(head, file.path)
    if file.suffix == ".txt":
        readers.insert(0, _line_rows)
    for read in readers:
        with suppress(StepError):
            if list(read(f"{line}\n" for line in head.split("\n")))[-len(table.rows) :] == table.rows:
                return read
    raise StepError(f"{file.path} cannot be read a part at a time", hint="Save it as .jsonl.")


def _line_rows(lines: Iterable[str]) -> Iterator[Row]:
    return (Row(number, [line.strip()]) for number, line in enumerate(lines, 1) if line.strip())


def _json_rows(table: Sheet, file: DataFile, lines: Iterable[str]) -> Iterator[Row]:
    for line, [source] in _line_rows(lines):
        record = parse_json(source, file.path, line)
        if table.names is None:
            yield Row(line, record if isinstance(record, list) else [record])
        elif isinstance(record, dict):
            loose: dict[str, Any] = {name_key(name): value for name, value in record.items()}
            yield Row(line, [record.get(name, loose.get(name_key(name))) for name in table.names])
        else:
            raise StepError(
                f"{file.path}:{line} is not a JSON object", hint="Write every line like the others."
            )


def _texts(row: Row, table: Sheet, columns: list[int], file: DataFile) -> list[str]:
    if len(row.cells) != table.width:
        raise StepError(
            f"{file.path}:{row.line} has {len(row.cells)} cells, and the first rows have {table.width}",
            hint="Put quotes around a text that holds the delimiter, and remove notes and totals.",
        )
    return [text for index in columns for text in texts_of([row], table, index, file)]
