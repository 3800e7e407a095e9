"""Chooses a table's columns of texts and labels, where the clues leave one choice."""

from collections.abc import Collection
from itertools import chain, combinations
from typing import Literal

from engine import StepError, did_you_mean
from steps.files.data_file import DataFile
from steps.samples import clues
from steps.samples.clues import Model, are_classes, is_lacking, is_number, mostly, name_words, word_count
from steps.samples.doubt import DoubtError, Settings
from steps.samples.tables import Sheet, name_key
from steps.wording import some

Pairs = Literal["needed", "possible", "impossible"]

_PARTS = ("text", "text_pair")
_MOST_WAYS = 8


def stated_columns(table: Sheet, file: DataFile) -> dict[str, list[int]]:
    stated: dict[str, list[int]] = {}
    for part, column in file.columns:
        stated.setdefault(part, []).append(_position(table, column, file, part))
    if len({*chain(*stated.values())}) < len(file.columns):
        raise StepError(f"one column of {file.path} is given two uses", hint="Name a different one for each.")
    return stated


def text_columns(
    table: Sheet, stated: dict[str, list[int]], file: DataFile, model: Model, pairs: Pairs
) -> list[int]:
    """The texts, and then the second texts if there are any."""
    # Naming the text alone is how to leave out a second text that the model does not take.
    if "text" in stated and ("text_pair" in stated or pairs != "needed"):
        return stated["text"] + stated.get("text_pair", [])
    unused = _free(table, [*chain(*stated.values())])
    keys = table.keys
    free = [i for i in unused if keys[i] == "text" or not mostly(is_number, table.column(i))]
    wordy = [i for i in free if keys[i] in clues.TEXTS or _holds_texts(table, i, model, pairs)]
    if stated.keys() & _PARTS:
        others = _named(table, free, {pair["text" in stated] for pair in clues.PAIRS}) or wordy
        choices = [stated.get("text", [i]) + stated.get("text_pair", [i]) for i in others]
    else:
        choices = _pairs(table, free, wordy, pairs) or [[i] for i in _singles(table, free, wordy, model)]
    count = 2 if pairs == "needed" else 1
    choices = [choice for choice in choices if len(choice) >= count]
    if len(choices) == 1:
        return choices[0]
    message = f"more than one column of {file.path} may hold the texts"
    if not choices:
        message = f"{file.path} has no column for {_PARTS[count - 1]} that plainly holds texts"
        choices = [list(way) for way in combinations(sorted({*unused, *stated.get("text", [])}), count)]
    ways = {
        f"To read {' and '.join(map(table.title, way))}": dict(
            zip(_PARTS, map(table.setting, way), strict=False)
        )
        for way in choices[:_MOST_WAYS]
    }
    single = "" if table.names else "If each line is one text, name the file .txt."
    raise DoubtError(message, ways, table.top, "The model takes two texts." if count == 2 else single)


def _singles(table: Sheet, free: list[int], wordy: list[int], model: Model) -> list[int]:
    """What the names leave, or else what the values leave."""
    ends = [name_words(name)[-1:] for name in table.names or [""] * table.width]
    prose = [i for i in free if clues.PROSE.intersection(ends[i]) and mostly(word_count, table.column(i))]
    # A word or two may as well be a person or a place, and the texts be codes or repeat.
    if table.width > 2 and not any(mostly(clues.is_sentence, table.column(i)) for i in wordy):
        wordy = [i for i in free if not _holds_labels(table, i, model)]
    by_name = _named(table, free, ["text"]) or _named(table, free, clues.TEXTS) or prose
    return by_name or (free if table.width == 1 else wordy)


def _pairs(table: Sheet, free: list[int], wordy: list[int], pairs: Pairs) -> list[list[int]]:
    for first, second in clues.PAIRS:
        found = [[a, b] for a in _named(table, free, [first]) for b in _named(table, free, [second])]
        if found and (pairs == "needed" or second not in clues.TEXTS):
            return found
    # Only their order tells two texts apart that have no names, or names such as s1 and s2.
    are_twins = len(wordy) == 2 and len({table.keys[i][:-1] for i in wordy}) == 1
    if are_twins and (pairs == "needed" or (pairs == "possible" and _free(table, wordy))):
        return [wordy]
    firsts = _named(table, free, clues.TEXTS) or wordy
    return [[a, b] for a in firsts for b in wordy if a != b and pairs == "needed"]


def label_columns(table: Sheet, texts: list[int], model: Model) -> list[int]:
    """One column, one for each class, or none. Raises if there may be labels that cannot be told."""
    keys, free = table.keys, _free(table, texts)
    by_class = {model.find(table.names[i]): i for i in free if table.names}
    if model.is_multi_label and model.names and by_class.keys() >= set(range(model.count)):
        return [by_class[index] for index in range(model.count)]
    fitting = [i for i in free if mostly(model.is_label, table.column(i))]
    names = clues.SCORES if model.gives_scores else clues.CLASSES
    # Under a name that says nothing of labels, numbers that fit may be anything.
    evident = [i for i in fitting if not keys[i] or mostly(model.is_name, table.column(i))]
    choices = (
        _named(table, free, ["label"])
        or _named(table, fitting, clues.LABELS)
        or _named(table, free, clues.LABELS)
        or _named(table, free, model.label_columns)
        or _named(table, fitting, names)
        or (evident if len(fitting) == 1 else [])
        or (_named(table, free, {*names, ""}) if len(free) == 1 else [])
    )
    if len(choices) == 1:
        return choices
    possible = choices or sorted({*fitting, *_named(table, free, names)})
    possible = possible or [i for i in free if are_classes(table.column(i))]
    if not possible or not (model.count or (model.gives_scores and len(texts) == 2)):
        return []
    ways: dict[str, Settings] = {}
    if model.is_multi_label and len(possible) > 1:
        order = some(model.names, 12) or f"0 to {model.count - 1}"
        ways[f"For the classes {order}, in that order"] = {"label": [*map(table.setting, possible)]}
    ways = ways or {f"If it is {table.title(i)}": {"label": table.setting(i)} for i in possible[:_MOST_WAYS]}
    raise DoubtError("it is not clear which column holds the labels", ways, table.top)


def _named(table: Sheet, columns: list[int], names: Collection[str]) -> list[int]:
    return [index for index, key in enumerate(table.keys) if key in names and index in columns]


def _free(table: Sheet, taken: list[int]) -> list[int]:
    """Without those that are empty or that number the rows."""

    def is_idle(index: int, key: str) -> bool:
        column = list(map(str, table.column(index)))
        is_serial = min(table.width, len(column)) > 2 and len(set(filter(str.isdigit, column))) == len(column)
        is_id = key == "id" or (index == 0 and is_serial and not clues.is_known(key))
        return key != "text" and (is_id or all(map(is_lacking, column)))

    return [index for index, key in enumerate(table.keys) if index not in taken and not is_idle(index, key)]


def _holds_labels(table: Sheet, index: int, model: Model) -> bool:
    return table.keys[index] in clues.LABELS | clues.CLASSES or mostly(model.is_name, table.column(index))


def _holds_texts(table: Sheet, index: int, model: Model, pairs: Pairs) -> bool:
    column = table.column(index)
    # In pairs, one query may go with many passages.
    may_repeat = index == 0 and (pairs == "needed" or (pairs == "possible" and table.width > 2))
    is_other = _holds_labels(table, index, model) or (are_classes(column) and not may_repeat)
    return mostly(word_count, column) and not is_other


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
            f'{file.path} has no column names, so none is "{column}"', hint="Give its position, from 0."
        )
    found = [i for i, name in enumerate(table.names) if name == column] or [
        i for i, name in enumerate(table.names) if name_key(name) == name_key(column)
    ]
    if not found:
        raise StepError(f'{file.path} has no column "{column}"', hint=did_you_mean(column, table.names))
    if len(found) > 1:
        ways = {f"For column {i}": {part: i} for i in found}
        raise DoubtError(f'{file.path} has {len(found)} columns named "{column}"', ways, table.top)
    return found[0]
