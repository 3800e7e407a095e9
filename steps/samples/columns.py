"""Finds a table's columns of texts and labels."""

from dataclasses import dataclass
from typing import Any, Literal

from engine import StepError, did_you_mean
from steps.files.data_file import DataFile
from steps.samples.tables import Sheet, is_number, name_key

Pairs = Literal["needed", "possible", "impossible"]

_PASSAGES = ("text", "sentence")
_ASKING = ["question", "query"]
# In order of preference, as `name_key` spells them.
USUAL_NAMES = {
    "text": [*_PASSAGES, "text1", "texta", "sentence1", "premise", *_ASKING, "tokens"],
    "text_pair": ["textpair", "text2", "textb", "sentence2", "hypothesis", "context", "passage"],
    "label": ["label", "labels", "score", "goldlabel", "nertags", "tags", "class", "target"],
}


@dataclass(frozen=True)
class Columns:
    text: int
    text_pair: int | None
    label: int | None


def choose_columns(table: Sheet, file: DataFile, pairs: Pairs) -> Columns:
    """The columns that `file` names, then those with usual names, then those that hold the longest texts."""
    stated = {part: column for part in USUAL_NAMES if (column := getattr(file, part)) is not None}
    chosen = {part: _position(table, column, file, part) for part, column in stated.items()}
    if len(set(chosen.values())) < len(chosen):
        raise StepError(f"one column of {file.path} is given two uses", hint="Name a different one for each.")
    keys = [name_key(name) for name in table.names or []]
    # Beside a question, `text` or `sentence` is the passage, which comes second.
    has_passage = not set(keys).isdisjoint(_PASSAGES) and "textpair" not in keys
    first = _ASKING if pairs == "needed" and has_passage else []
    for part, names in (USUAL_NAMES | {"text": first + USUAL_NAMES["text"]}).items():
        usual = [name for name in names if name in keys and keys.index(name) not in chosen.values()]
        # Naming the text alone is how to leave out a second text that the model does not take.
        is_left_out = part == "text_pair" and pairs != "needed" and file.text is not None
        if usual and part not in chosen and not is_left_out:
            chosen[part] = _position(table, usual[0], file, part)

    free = [
        i for i in range(table.width) if i not in chosen.values() and any(map(_is_filled, table.column(i)))
    ]
    wordy = sorted((i for i in free if _holds_texts(table.column(i))), key=lambda i: -_length(table, i))
    is_scored_pairs = not chosen and len(wordy) == 2 and len(free) == 3
    parts = (
        ["text", "text_pair"] if pairs == "needed" or (pairs == "possible" and is_scored_pairs) else ["text"]
    )
    missing = [part for part in parts if part not in chosen]
    if table.width == 1 and not chosen:
        wordy = [0]
    if len(wordy) < len(missing):
        raise StepError(
            f"{file.path} has no column for {missing[-1]}",
            hint=f"The model takes {' and '.join(parts)}. Name the column: {_example(file, missing[-1])}.",
        )
    chosen.update(zip(missing, sorted(wordy[: len(missing)]), strict=True))
    rest = [i for i in free if i not in chosen.values()]
    if table.names is None and len(rest) == 1:
        chosen.setdefault("label", rest[0])
    return Columns(chosen["text"], chosen.get("text_pair"), chosen.get("label"))


def _position(table: Sheet, column: int | str, file: DataFile, part: str) -> int:
    if isinstance(column, int):
        if column >= table.width:
            raise StepError(
                f"{file.path} has no column {column} for {part}",
                hint=f"Its columns are numbered 0 to {table.width - 1}.",
            )
        return column
    if table.names is None:
        raise StepError(
            f'{file.path} has no column names, so none is "{column}"',
            hint=f"Give the column's position, as in {_example(file, part)}.",
        )
    found = [i for i, name in enumerate(table.names) if name == column] or [
        i for i, name in enumerate(table.names) if name_key(name) == name_key(column)
    ]
    if not found:
        raise StepError(f'{file.path} has no column "{column}"', hint=did_you_mean(column, table.names))
    if len(found) > 1:
        raise StepError(
            f'{file.path} has {len(found)} columns named "{column}"',
            hint=f"Rename one, or give its position: {_example(file, part)}.",
        )
    return found[0]


def _example(file: DataFile, part: str) -> str:
    return f"{{path: {file.path.name}, {part}: 1}}"


def _is_filled(cell: Any) -> bool:
    return cell not in (None, "")


def _holds_texts(column: list[Any]) -> bool:
    return any(isinstance(cell, str | list) and _is_filled(cell) and not is_number(cell) for cell in column)


def _length(table: Sheet, index: int) -> int:
    """Labels repeat, so counting each value once tells even long ones from short texts."""
    return sum(map(len, set(map(str, table.column(index)))))
