"""What the tasks share that find spans of a text."""

import re
from collections.abc import Callable, Iterable, Iterator

from engine import Json
from steps.model.tensor import Tensors
from steps.tasks.parts.reading import Row, shortened
from steps.text.passage import Passage


def passages(row: Row) -> Iterator[tuple[Tensors, Passage]]:
    """Of each window that holds some of the text."""
    return ((each.outputs, each.passage) for each in row.windows if each.passage and each.passage.positions)


def across_windows(row: Row, find: Callable[[Tensors, Passage], Iterable[Json]]) -> list[Json]:
    """What `find` gives in each window. Of spans that overlap, the longer is kept, or else the likelier."""
    found = [span for window in passages(row) for span in find(*window) if span["text"]]
    if not row.later:
        return found
    kept: list[Json] = []
    for span in sorted((span for span in found if "start" in span), key=lambda span: span["start"]):
        if kept and span["start"] < kept[-1]["end"]:
            kept[-1] = max(kept[-1], span, key=lambda each: (each["end"] - each["start"], each["score"]))
        else:
            kept.append(span)
    return kept


def prompt_for(subject: str, name: str) -> str:
    """How UIE is asked for a type of entity, or for a relation of `subject`."""
    if not subject:
        return name
    is_chinese = re.search("[\u4e00-\u9fff]", name)
    return f"{subject}\u7684{name}" if is_chinese else f"{name} of {subject}"


def span_lines(spans: Iterable[Json]) -> list[str]:
    lines = []
    for span in spans:
        label = f"{span['label']}: " if "label" in span else ""
        lines.append(f"{span['score']:.3f}  {label}{shortened(span['text'])}")
        if span.get("relations"):
            lines += [f"  {line}" for line in span_lines(span["relations"])]
    return lines or ["(nothing found)"]
