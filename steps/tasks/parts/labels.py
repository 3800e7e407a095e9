"""Makes classes and scores of the labels in a data file."""

import json
import math
import re
import unicodedata
from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any

from engine import StepError
from steps.wording import some

Place = Callable[[int], str]

_THOUSANDS_OR_DECIMAL = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_SEPARATOR = re.compile("[,;|]")


def class_finder(names: list[str]) -> Callable[[str], int | None]:
    """Finds a name in any letter case, and one that is a number however that is written."""

    def key(label: str) -> str | float:
        return _folded(label) if (number := _number(label)) is None else number

    exact = {name: index for index, name in enumerate(names)}
    loose = {key(name): index for name, index in exact.items()}
    return lambda label: exact.get(label, loose.get(key(label)))


def classes(labels: Sequence[Any], names: list[str] | None, count: int, place: Place) -> list[int]:
    """Each label's index. Labels are all the model's names for its classes, or all their numbers."""
    spelt = [str(label).strip() for label in labels]
    by_name = list(map(class_finder(names or []), spelt))
    by_number = [class_number(label, count) for label in spelt]
    closest = min(by_name, by_number, key=lambda indexes: indexes.count(None))
    if None in closest:
        row = closest.index(None)
        hint = f"Use numbers from 0 to {count - 1}{f', or its names: {some(names, 12)}' if names else ''}."
        message = f"data, {place(row)}: the label {labels[row]!r:.60} is not one of the model's"
        if (
            2 * closest.count(None) > len(spelt)
            and any(spelt)
            and all(re.fullmatch(r"LABEL_\d+", name) for name in names or [])
        ):
            found = sorted(set(spelt) - {""})
            listed = (
                json.dumps(dict(enumerate(found)), ensure_ascii=False) if len(found) == count else "{0: ...}"
            )
            message += ", which have no names until patch_config sets `id2label`"
            hint += (
                f" Or name them there, in the order that it was trained with: set: {{id2label: {listed}}}."
            )
        raise StepError(message, hint=hint, option="data")
    return [index for index in closest if index is not None]


def class_lists(
    rows: Sequence[Sequence[Any]], names: list[str] | None, count: int, place: Place
) -> list[list[int]]:
    """The same for rows of any number of labels."""
    owners = [row for row, labels in enumerate(rows) for _ in labels]
    indexes = iter(classes(list(chain(*rows)), names, count, lambda label: place(owners[label])))
    return [[next(indexes) for _ in labels] for labels in rows]


def class_sets(
    cells: Sequence[Any], names: list[str] | None, count: int, place: Place
) -> list[frozenset[int]]:
    """A cell lists the labels that hold. Or else every cell has a 0 or a 1 for each class."""
    rows = [items(cell, names or []) for cell in cells]
    flags = [[class_number(str(item), 2) for item in row] for row in rows]
    if all(len(row) == count and None not in row for row in flags):
        return [frozenset(index for index, flag in enumerate(row) if flag) for row in flags]
    return list(map(frozenset, class_lists(rows, names, count, place)))


def scores(labels: Sequence[Any], place: Place) -> list[float]:
    """Decimal commas are read, unless every one of them could mark thousands."""
    spelt = [str(label).strip() for label in labels]
    commas = [row for row, label in enumerate(spelt) if "," in label]
    if commas and all(_THOUSANDS_OR_DECIMAL.fullmatch(spelt[row]) for row in commas):
        raise StepError(
            f"data, {place(commas[0])}: the comma in {spelt[commas[0]]} may mark decimals or thousands",
            hint="Write scores with a decimal point and no thousands mark.",
            option="data",
        )
    numbers = [_number(label) for label in spelt]
    if None in numbers:
        row = numbers.index(None)
        raise StepError(
            f"data, {place(row)}: the score {labels[row]!r:.60} is not a number",
            hint="Correct it or remove the row.",
            option="data",
        )
    if len(set(numbers)) < 2:
        raise StepError(
            "all scores in data are equal", hint="Spearman needs some that differ.", option="data"
        )
    return [number for number in numbers if number is not None]


def items(cell: Any, names: list[str]) -> list[Any]:
    """A table holds a list as a text, perhaps as Python or JSON writes it."""
    if isinstance(cell, list):
        return cell
    text = "" if cell is None else str(cell).strip().strip("[]")
    if _folded(text.strip("'\"")) in map(_folded, names):
        parts = [text]
    else:
        parts = _SEPARATOR.split(text) if _SEPARATOR.search(text) else text.split()
    return [item for part in parts if (item := part.strip().strip("'\""))]


def _folded(label: str) -> str:
    """macOS saves accents apart from their letters, and Chinese keyboards type wide ones."""
    return unicodedata.normalize("NFKC", label).casefold()


def _number(label: str) -> float | None:
    try:
        number = float(
            {"false": "0", "true": "1"}.get(label.casefold(), label).replace(",", ".").replace("−", "-")
        )
    except ValueError:
        return None
    return number if math.isfinite(number) else None


def class_number(label: str, count: int) -> int | None:
    number = _number(label)
    return int(number) if number is not None and number.is_integer() and 0 <= number < count else None
