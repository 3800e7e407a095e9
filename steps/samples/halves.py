"""Splits rows in two, so that one half can choose a model and the other can score it."""

import hashlib
from collections.abc import Sequence
from dataclasses import fields, replace
from typing import Any, TypeVar

from engine import StepError
from steps.samples.batches import row_count
from steps.samples.data import Arrays, Texts

Data = TypeVar("Data", bound=Texts | Arrays)


def rows_of_half(keys: Sequence[str | bytes], half: int) -> list[int]:
    """`half` is 1 or 2. Rows with one key stay together, and the order of the rows does not matter."""
    digests = [hashlib.sha256(key.encode() if isinstance(key, str) else key).digest() for key in keys]
    distinct = sorted(set(digests))
    if len(distinct) < 2:
        raise StepError("the rows cannot be split in two halves, as no two differ", hint="Give more rows.")
    chosen = set(distinct[half - 1 :: 2])
    return [row for row, digest in enumerate(digests) if digest in chosen]


def half_rows(data: Texts | Arrays, half: int) -> list[int]:
    """Pairs go by their first text, so that no query or question is in both halves."""
    if isinstance(data, Texts) and data.kinds and data.pairs:  # Every text gets the same prompts.
        return rows_of_half(data.pairs, half)
    if isinstance(data, Texts):
        return rows_of_half(data.texts[: _examples(data)], half)
    count = _examples(data)
    feeds = [feed for feed in data.feeds.values() if feed.shape[:1] == (count,)]
    return rows_of_half([b"".join(feed[row].tobytes() for feed in feeds) for row in range(count)], half)


def halved(data: Data, half: int | None) -> Data:
    if half is None:
        return data
    rows, count = half_rows(data, half), _examples(data)

    def kept(column: Any) -> Any:
        if isinstance(column, dict):
            return {name: feed[rows] if feed.shape[:1] == (count,) else feed for name, feed in column.items()}
        if not isinstance(column, list):
            return column
        # Texts that were pairs have a second run of rows.
        return [column[start + row] for start in range(0, len(column), count) for row in rows]

    return replace(data, **{field.name: kept(getattr(data, field.name)) for field in fields(data)})


def _examples(data: Texts | Arrays) -> int:
    return row_count(data.feeds) if isinstance(data, Arrays) else len(data.texts) // (1 + data.unpaired)
