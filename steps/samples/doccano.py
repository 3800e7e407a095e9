"""Turns doccano's export into the prompts that an information extraction model is to answer."""

from typing import Any, NamedTuple

from engine import StepError
from steps.files.data_file import DataFile
from steps.samples.columns import stated_columns
from steps.samples.data import Texts
from steps.samples.tables import Sheet
from steps.tasks.parts.annotations import SPAN_COLUMNS, Span, are_spans, listed, span
from steps.tasks.parts.spans import prompt_for

_PROMPTS = ("prompt", "question", "query", "textpair")


class _Document(NamedTuple):
    line: int
    text: str
    entities: list[Span]
    relations: list[tuple[Span, str, Span]]

    def words(self, entity: Span) -> str:
        return self.text[slice(*entity[0])]


def prompted(table: Sheet, file: DataFile) -> Texts | None:
    """Each text is asked for every type of entity in the file, and each of its entities for every relation
    that such an entity has anywhere. None if the table has prompts of its own, or no spans."""
    if not table.rows or file.text_pair is not None or any(key in _PROMPTS for key in table.keys):
        return None
    stated = stated_columns(table, file)
    texts = stated.get("text") or _named(table, "text", "data")
    marks = stated.get("label") or _named(table, *SPAN_COLUMNS, "label", "labels")
    marks = [index for index in marks if are_spans(table.column(index))]
    if not (texts and marks):
        return None
    links = _named(table, "relations")
    documents = [
        _document(line, cells[texts[0]], cells[marks[0]], cells[links[0]] if links else None, table.unit)
        for line, cells in table.rows
    ]
    kinds = dict.fromkeys(kind for each in documents for _, kind in each.entities)
    relations = dict.fromkeys((kind, name) for each in documents for (_, kind), name, _ in each.relations)
    rows = []
    for each in documents:
        asked: dict[tuple[str, str], list[list[int]]] = {("", kind): [] for kind in kinds}
        for entity in each.entities:
            asked["", entity[1]].append(list(entity[0]))
            asked |= {(each.words(entity), name): [] for kind, name in relations if kind == entity[1]}
        for subject, name, (ends, _) in each.relations:
            asked[each.words(subject), name].append(list(ends))
        rows += [(prompt_for(*key), each.text, spans, each.line, key[1]) for key, spans in asked.items()]
    prompts, passages, labels, lines, names = map(list, zip(*rows, strict=True))
    reading = f"{len(rows)} prompts for the types in {table.title(marks[0])}"
    reading += ' and "relations"' * bool(relations) + f", about {table.title(texts[0])}"
    return Texts(prompts, passages, labels, lines, reading=reading, unit=table.unit, kinds=names)


def _named(table: Sheet, *keys: str) -> list[int]:
    return [table.keys.index(key) for key in keys if key in table.keys]


def _document(line: int, text: Any, marks: Any, links: Any, unit: str) -> _Document:
    place, hint = f"{unit} {line}", "Export the project from doccano again, as JSONL."
    if not isinstance(text, str) or text.encode(errors="replace").decode() != text:
        raise StepError(f"data, {place}: {ascii(text)[:60]} is not a text", hint=hint)
    entities = [span(item, text, place) for item in listed(marks)]
    if not all(kind and start < end for (start, end), kind in entities):
        raise StepError(f"data, {place}: a span has no label, or holds only spaces", hint=hint)
    try:
        ids = {item["id"]: each for item, each in zip(marks, entities, strict=True)} if links else {}
        relations = [(ids[link["from_id"]], str(link["type"]), ids[link["to_id"]]) for link in listed(links)]
    except (KeyError, TypeError):
        message = f"data, {place}: a relation needs a type, and the from_id and to_id of two of its entities"
        raise StepError(message, hint=hint) from None
    return _Document(line, text, entities, relations)
