"""Reads the judgements of a BEIR folder."""

import re
from collections.abc import Callable, Container
from pathlib import Path

from engine import StepError
from steps.files.collection import CORPUS, QUERIES, Collection
from steps.files.text_files import read_text
from steps.samples.tables import delimited_rows, name_key

_COLUMNS = ("queryid", "corpusid", "score")
_GRADE = re.compile(r"([-+]?\d{1,6})(\.0*)?", re.ASCII)
_LINE = "Each line has a query's id, a document's id and a small whole number, with tabs between."

Grades = dict[int, int]
"""By document number. A judged document that the corpus lacks has a negative one."""


def qrels_file(data: Collection) -> Path | None:
    path = data.path / "qrels" / f"{data.split or 'test'}.tsv"
    if path.is_file():
        return path
    if data.split or any(data.path.glob("qrels*")):
        splits = ", ".join(sorted(file.stem for file in path.parent.glob("*.tsv")))
        hint = f"Set `split` to one of: {splits}." if splits else "Put the judgements there."
        raise StepError(f"{path} does not exist", hint=hint, option="data")
    return None


def read_judgements(path: Path, queries: Container[str]) -> dict[str, dict[str, int]]:
    """By the ids of query and document. A header with BEIR's names may have the columns in any order."""
    rows = delimited_rows(read_text(path), path)
    first = rows[0].cells if rows else []
    keys, columns, width = list(map(name_key, first)), [0, 1, 2], 3
    if set(keys) >= set(_COLUMNS):
        rows, columns, width = rows[1:], list(map(keys.index, _COLUMNS)), len(keys)
    elif len(first) == width and first[0] not in queries and not _GRADE.fullmatch(first[2]):
        rows = rows[1:]
    judged: dict[str, dict[str, int]] = {}
    for line, cells in rows:
        if len(cells) != width or not (grade := _GRADE.fullmatch(cells[columns[2]])):
            raise StepError(f"{path}:{line} is not a judgement", hint=_LINE, option="data")
        query, document = cells[columns[0]], cells[columns[1]]
        if query not in queries:
            message = f"{path}:{line} judges the query {query!r}, which {QUERIES} lacks"
            raise StepError(message, hint="Check that the files belong together.", option="data")
        judged.setdefault(query, {})[document] = int(grade[1])
    return judged


def check_relevant(grades: list[Grades], path: Path, note: Callable[[str], None]) -> None:
    relevant = [number for each in grades for number, grade in each.items() if grade > 0]
    absent = sum(number < 0 for number in relevant)
    if absent == len(relevant):
        message = f"{path} calls no document of {CORPUS} relevant"
        raise StepError(message, hint="Check the ids, and that some grade is above 0.", option="data")
    if absent:
        note(f"{CORPUS} lacks the documents of {absent} of {len(relevant)} judgements. They count as missed.")
