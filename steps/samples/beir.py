"""Reads a BEIR folder. Of its documents, only the ids stay in memory."""

from bisect import bisect_left
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import count, islice, pairwise
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from engine import StepError
from steps.files.collection import CORPUS, QUERIES, Collection
from steps.files.text_files import parse_json, read_lines
from steps.samples.data import Texts
from steps.samples.halves import rows_of_half
from steps.samples.qrels import Grades, check_relevant, qrels_file, read_judgements

_PART = 512
_SAMPLE = 48
_RECORD = 'Each line should look like {"_id": "7", "text": "..."}.'


@dataclass(frozen=True)
class Corpus:
    path: Path
    numbers: NDArray[np.int64]
    """In the file's order. Documents are numbered in the order of their ids, which is what breaks ties."""

    def parts(self) -> Iterator[tuple[NDArray[np.int64], list[str]]]:
        """The documents' numbers and texts, a few hundred at a time."""
        texts = (text for _, text in _records(self.path))
        for numbers in self.part_numbers():
            yield numbers, list(islice(texts, len(numbers)))

    def part_numbers(self) -> Iterator[NDArray[np.int64]]:
        return (self.numbers[start : start + _PART] for start in range(0, len(self.numbers), _PART))


@dataclass(frozen=True)
class Searches:
    corpus: Corpus
    queries: list[str]
    """The judged ones, if there are judgements."""
    query_ids: list[str]
    grades: list[Grades] | None
    barred: NDArray[np.int64]
    """For each query, the document of the same id, which BEIR does not let it find. Else -1."""


def read_searches(data: Collection, note: Callable[[str], None], half: int | None = None) -> Searches:
    """`half` keeps that half of the queries, and all documents."""
    in_order = np.array([name for name, _ in _records(data.path / CORPUS)], object)
    order = np.argsort(in_order)
    ids: list[str] = _distinct(in_order[order].tolist(), data.path / CORPUS)
    listed = list(_records(data.path / QUERIES))
    _distinct(sorted(name for name, _ in listed), data.path / QUERIES)
    queries, absent = dict(listed), count(-2, -1)

    def number(name: str) -> int:
        place = bisect_left(ids, name)
        return place if ids[place : place + 1] == [name] else next(absent)

    qrels, grades = qrels_file(data), None
    judged = read_judgements(qrels, queries) if qrels else {}
    names = [name for name in queries if not qrels or name in judged]
    if half:
        names = [names[row] for row in rows_of_half([queries[name] for name in names], half)]
    queries = {name: queries[name] for name in names}
    if qrels:
        grades = [{number(each): grade for each, grade in judged[name].items()} for name in queries]
        check_relevant(grades, qrels, note)
    twins = [number(name) for name in queries]
    # Where a twin is judged relevant, the two files just happen to be numbered alike.
    barred = [
        -1 if twin < 0 or (grades and grades[at].get(twin, 0) > 0) else twin for at, twin in enumerate(twins)
    ]
    corpus = Corpus(data.path / CORPUS, np.argsort(order))
    return Searches(corpus, list(queries.values()), list(queries), grades, np.array(barred))


def sample_texts(data: Collection, *, pairs: bool, without: str | None = None) -> Texts:
    """The first few queries and documents, for the gates that compare outputs.

    `without` is "query" or "document".
    """
    queries, documents = (
        [text for _, text in islice(_records(data.path / name), _SAMPLE)] for name in (QUERIES, CORPUS)
    )
    if pairs:
        return Texts([queries[at % len(queries)] for at in range(len(documents))], documents)
    return Texts(queries * (without != "query") + documents * (without != "document"))


def _records(path: Path) -> Iterator[tuple[str, str]]:
    """Each one's id, and its title and text joined as BEIR joins them."""
    is_empty = True
    for line_number, line in enumerate(read_lines(path), start=1):
        if not line.strip():
            continue
        if line.lstrip().startswith("["):
            raise StepError(f"{path}:{line_number} starts a JSON array", hint=_RECORD, option="data")
        record, place = parse_json(line.rstrip(), path, line_number), f"{path}:{line_number}"
        if not isinstance(record, dict) or type(record.get("_id")) not in (str, int):
            raise StepError(f'{place} has no "_id"', hint=_RECORD, option="data")
        title, text = record.get("title") or "", record.get("text")
        if not (isinstance(title, str) and isinstance(text, str)):
            raise StepError(f'{place} has no text as its "text" or "title"', hint=_RECORD, option="data")
        try:
            (title + text).encode()
        except UnicodeEncodeError:
            hint = "Remove the lone \\ud... escape."
            raise StepError(f"{place} holds half of a character", hint=hint, option="data") from None
        is_empty = False
        yield str(record["_id"]), f"{title} {text}".strip()
    if is_empty:
        raise StepError(f"{path} is empty", hint=_RECORD, option="data")


def _distinct(ids: list[str], path: Path) -> list[str]:
    for first, second in pairwise(ids):
        if first == second:
            raise StepError(f"{path} has the _id {first!r} twice", hint="Keep one.", option="data")
    return ids
