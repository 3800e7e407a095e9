"""Makes classes and scores of the labels in a data file."""

import math
import re
from collections.abc import Callable, Sequence
from typing import Any

from engine import StepError
from steps.common.wording import some

Place = Callable[[int], str]

_THOUSANDS_OR_DECIMAL = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


def classes(labels: Sequence[Any], names: list[str] | None, count: int | None, place: Place) -> list[int]:
    """Each label's index. Labels are all the model's names for its classes, or all their numbers."""
    spelt = [str(label).strip() for label in labels]
    exact = {name: index for index, name in enumerate(names or [])}
    folded = {name.casefold(): index for name, index in exact.items()}
    by_name = [exact.get(label, folded.get(label.casefold())) for label in spelt]
    by_number = [_class_number(label, count) for label in spelt]
    closest = min(by_name, by_number, key=lambda indexes: indexes.count(None))
    if None in closest:
        row = closest.index(None)
        numbers = f"numbers from 0 to {count - 1}" if count else "numbers from 0"
        raise StepError(
            f"data, {place(row)}: the label {labels[row]!r:.60} is not one of the model's",
            hint=f"Use {numbers}{f', or its names: {some(names, 12)}' if names else ''}. "
            "If that row is the header, set `header: true`.",
            option="data",
        )
    return [index for index in closest if index is not None]


def scores(labels: Sequence[Any], place: Place) -> list[float]:
    """Decimal commas are read, unless every one of them could mark thousands."""
    spelt = [str(int(label) if isinstance(label, bool) else label).strip() for label in labels]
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
            hint="Correct it or remove the row. If that row is the header, set `header: true`.",
            option="data",
        )
    if len(set(numbers)) < 2:
        raise StepError(
            "all scores in data are equal", hint="Spearman needs some that differ.", option="data"
        )
    return [number for number in numbers if number is not None]


def _number(label: str) -> float | None:
    try:
        number = float(label.replace(",", ".").replace("−", "-"))
    except ValueError:
        return None
    return number if math.isfinite(number) else None


def _class_number(label: str, count: int | None) -> int | None:
    number = {"false": 0.0, "true": 1.0}.get(label.casefold(), _number(label))
    return (
        int(number)
        if number is not None and number.is_integer() and 0 <= number < (count or math.inf)
        else None
    )
