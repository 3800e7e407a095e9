"""Makes spans and answers of the labels in a data file."""

from collections.abc import Sequence
from typing import Any

from engine import Json, StepError
from steps.tasks.parts.labels import Place, class_finder
from steps.wording import some

Span = tuple[tuple[int, int], str]
"""Its start and end in code points, and its type."""

SPAN_COLUMNS = ("entities", "spans")
_KEYS = (("start", "start_offset"), ("end", "end_offset"), ("label", "type"))
_SPAN_FORMS = 'Write each as [0, 5, "PER"], or with the keys start, end and label. The end is not included.'


def are_spans(cells: Sequence[Any]) -> bool:
    """As opposed to tags."""
    return any(isinstance(cell, list) and cell and isinstance(cell[0], list | dict) for cell in cells)


def spans(
    cells: Sequence[Any], texts: Sequence[str], place: Place, kinds: list[str] | None = None
) -> list[list[Span]]:
    """Their types are among `kinds`, if those are given."""
    find, rows = class_finder(kinds or []), []
    for row, (cell, text) in enumerate(zip(cells, texts, strict=True)):
        found = [span(item, text, place(row)) for item in listed(cell)]
        for number, (at, kind) in enumerate(found if kinds else ()):
            if kinds is None or (index := find(kind)) is None:
                message = f"data, {place(row)}: the type {kind!r:.60} is not one of the model's"
                raise StepError(message, hint=f"It has {some(kinds or [], 12)}.", option="data")
            found[number] = at, kinds[index]
        rows.append(found)
    return rows


def span(item: Any, text: str, place: str) -> Span:
    """Without the spaces at its ends, which an annotator may select and no token holds."""
    parts = item
    if isinstance(item, dict):
        parts = [next((item[key] for key in keys if key in item), "") for keys in _KEYS]
    match parts:
        case [int(start), int(end), *kind] if 0 <= start < end <= len(text) and len(kind) < 2:
            marked = text[start:end]
            if isinstance(item, dict) and str(item.get("text", marked)).split() != marked.split():
                message = f"data, {place}: the span of {item['text']!r:.60} has the offsets of {marked!r:.60}"
                raise StepError(
                    message,
                    hint="Count in Unicode code points, from 0. The end is not included.",
                    option="data",
                )
            return (end - len(marked.lstrip()), start + len(marked.rstrip())), str(*kind)
    message = f"data, {place}: {item!r:.80} is not a span of its text, which has {len(text)} characters"
    raise StepError(message, hint=_SPAN_FORMS, option="data")


def ends(found: Json) -> tuple[int, int]:
    """Of a span that a model found. One that has no place in the text matches no label."""
    return found.get("start", -1), found.get("end", -1)


def answers(cells: Sequence[Any], place: Place) -> list[list[str]]:
    """Each question's. A cell has one, a list of them, or either of SQuAD's layouts."""
    rows = []
    for row, cell in enumerate(cells):
        items = listed(cell.get("text", cell) if isinstance(cell, dict) else cell)
        texts = [item.get("text") if isinstance(item, dict) else item for item in items]
        if not all(isinstance(text, str | int | float) for text in texts):
            hint = "Give a text or a list of texts, which is empty if the passage has no answer."
            raise StepError(f"data, {place(row)}: {cell!r:.80} is not an answer", hint=hint, option="data")
        # A table that was saved from a data frame holds each list as Python writes it.
        if isinstance(cell, str) and cell.startswith(("{'", '{"', "['", '["', "[{", "[]")):
            hint = "Save the table as .jsonl or .parquet, which keep lists."
            raise StepError(f"data, {place(row)}: the answers are a list in a text", hint=hint, option="data")
        rows.append([str(text) for text in texts if text != ""])
    return rows


def listed(cell: Any) -> list[Any]:
    return cell if isinstance(cell, list) else [] if cell in (None, "") else [cell]
