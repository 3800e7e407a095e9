"""Reads a Parquet file as a table."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from typing import Any

from engine import StepError
from steps.files.damage import read_head
from steps.files.data_file import DataFile
from steps.samples.tables import Row, Sheet

_ROWS_AT_ONCE, _BUFFER = 512, 2**20


def parquet_table(file: DataFile, most_rows: int | None = None) -> Sheet:
    with _opened(file) as opened:
        schema = opened.schema_arrow
    rows = list(islice(parquet_rows(file), most_rows))
    classes = {at: names for at, column in enumerate(schema.names) if (names := _class_names(schema, column))}
    return Sheet(schema.names, rows, unit="row", classes=classes)


def parquet_rows(file: DataFile) -> Iterator[Row]:
    with _opened(file) as opened:
        parts = opened.iter_batches(_ROWS_AT_ONCE, use_threads=False)
        rows = (
            row for part in parts for row in zip(*(each.to_pylist() for each in part.columns), strict=True)
        )
        yield from (Row(number, list(cells)) for number, cells in enumerate(rows))


@contextmanager
def _opened(file: DataFile) -> Iterator[Any]:
    try:
        import pyarrow
        from pyarrow import parquet
    except ImportError:
        raise StepError(
            f"reading {file.path} needs pyarrow, which is not installed",
            hint="Install this package with its `parquet` extra, or save the data as .jsonl.",
        ) from None
    read_head(file.path, str(file.path))
    try:
        with parquet.ParquetFile(file.path, buffer_size=_BUFFER, pre_buffer=False) as opened:
            yield opened
    except (pyarrow.ArrowException, OSError, ValueError) as error:
        hint = "Download or save it again."
        raise StepError(f"cannot read {file.path} as a Parquet file: {error}", hint=hint) from None


def _class_names(schema: Any, column: str) -> list[str]:
    """What the numbers in a column stand for, which the `datasets` library stores beside them."""
    with suppress(AttributeError, KeyError, TypeError, ValueError):
        feature = json.loads(schema.metadata[b"huggingface"])["info"]["features"][column]
        return list(map(str, feature.get("feature", feature)["names"]))
    return []
