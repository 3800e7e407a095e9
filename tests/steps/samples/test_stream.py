"""A file that is read a part at a time gives what it gives when it is read whole."""

import csv
import io
import json

import pyarrow
import pytest
from pyarrow import parquet

from engine import StepError
from steps.artifacts import ModelInfo, TextInput
from steps.files.data_file import DataFile
from steps.samples import read_data
from steps.samples.stream import Stream, stream_texts

ROWS = [(f'Review {n}: "fine", but\nslow; café', f"It came on day {n}.") for n in range(200)]


def table(**dialect):
    csv.writer(text := io.StringIO(), **dialect).writerows([("text", "text_pair"), *ROWS])
    return text.getvalue()


def in_parquet():
    columns = dict(zip(("text", "text_pair"), zip(*ROWS, strict=True), strict=True))
    parquet.write_table(pyarrow.table(columns), content := io.BytesIO(), row_group_size=64)
    return content.getvalue()


FILES = {
    "columns.parquet": in_parquet(),
    "commas.csv": table().encode(),
    "wide.csv": f"sep=;\n{table(delimiter=';')}".encode("utf-16"),
    "quoted.tsv": table(delimiter="\t").encode("utf-8-sig"),
    "bare.tsv": "".join(f'"A {n} inch disk is small\t{pair}\r' for n, (_, pair) in enumerate(ROWS)).encode(),
    "objects.jsonl": "\n".join(json.dumps({"text_pair": b, "id": 1, "text": a}) for a, b in ROWS).encode(),
    "lines.txt": "".join(f" {pair}\r\n\r\n" for _, pair in ROWS).encode(),
}


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    monkeypatch.setattr("steps.samples.stream.HEAD", 1000)
    monkeypatch.setattr("steps.samples.stream._HEAD_ROWS", 20)
    monkeypatch.setattr("steps.files.text_files._BLOCK", 334)


def reading(folder, name, content, task=None):
    (folder / name).write_bytes(content)
    text = TextInput(max_length=8, pairs=not (task or name.endswith(".txt")))
    return DataFile(path=folder / name), ModelInfo(step="", inputs=[], outputs=[], text=text, task=task)


@pytest.mark.parametrize(
    ("name", "task"), [*((x, None) for x in FILES), ("commas.csv", "sentence-embedding")]
)
def test_the_same_texts(tmp_path, name, task):
    given = reading(tmp_path, name, FILES[name], task)
    whole, parts = Stream.of(read_data(*given, option="")), stream_texts(*given, option="", spell=str)
    assert (parts.count, list(parts.examples())) == (len(ROWS) * (2 if task else 1), list(whole.examples()))


@pytest.mark.parametrize(
    ("name", "ending", "message"),
    [
        ("commas.csv", b"a,b,c\n", "commas.csv:402 has 3 cells"),
        ("commas.csv", b'a,"b\n', "commas.csv:402 is not a valid row"),
        ("lines.txt", b"caf\xe9\n", "lines.txt:401 is not UTF-8"),
        ("objects.jsonl", b'\n{"text": "a"}', "objects.jsonl:201 has no text"),
    ],
)
def test_a_fault_near_the_end_is_found_first(tmp_path, name, ending, message):
    with pytest.raises(StepError, match=message):
        stream_texts(*reading(tmp_path, name, FILES[name] + ending), option="", spell=str)
