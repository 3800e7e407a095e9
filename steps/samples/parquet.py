"""Reads a Parquet file as a table."""

from engine import StepError
from steps.files.damage import read_head
from steps.files.data_file import DataFile
from steps.samples.tables import Row, Sheet


def parquet_table(file: DataFile) -> Sheet:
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
        with parquet.ParquetFile(file.path) as opened:
            table = opened.read(use_threads=False)
        columns = [column.to_pylist() for column in table.columns]
    except (pyarrow.ArrowException, OSError, ValueError) as error:
        hint = "Download or save it again."
        raise StepError(f"cannot read {file.path} as a Parquet file: {error}", hint=hint) from None
    rows = [Row(number, list(cells)) for number, cells in enumerate(zip(*columns, strict=True))]
    return Sheet(table.column_names, rows, unit="row")
