"""What the reader does instead of guessing: it shows the first rows, and the settings that would decide."""

import json
import re
from collections.abc import Callable, Sequence
from typing import Any

from engine import StepError
from steps.files.data_file import DataFile
from steps.samples.tables import Row
from steps.wording import bullets

_SHOWN_ROWS, _SHOWN_CHARACTERS = 4, 36
# What YAML reads back as the same text without quotes.
_PLAIN = re.compile(r"(?!(true|false|null|yes|no|on|off)$)(/|[^\W\d])[\w./-]*", re.IGNORECASE)

Settings = dict[str, Any]


class DoubtError(StepError):
    """`ways` has the settings for each way to read the file, by when it is the right one."""

    def __init__(
        self, message: str, ways: dict[str, Settings], rows: Sequence[Row] = (), hint: str = ""
    ) -> None:
        shown = [f"{line}: {' | '.join(map(_shortened, cells))}" for line, cells in rows[:_SHOWN_ROWS]]
        super().__init__(f"{message}. It starts:{bullets(shown)}" if shown else message, hint=hint)
        self.ways = ways

    def advice(self, file: DataFile, spell: Callable[[Settings], str]) -> str:
        """Each way keeps what is set already, so that it can be pasted."""
        lines = [f"{when}: {spell(file.stated | settings)}" for when, settings in self.ways.items()]
        return "\n".join(filter(None, [*lines, self.hint]))


def as_yaml(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {as_yaml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(as_yaml, value))}]"
    if isinstance(value, int):
        return json.dumps(value)
    return str(value) if _PLAIN.fullmatch(str(value)) else json.dumps(str(value), ensure_ascii=False)


def _shortened(cell: Any) -> str:
    text = "".join(char if char.isprintable() else " " for char in str(cell)[: _SHOWN_CHARACTERS + 1])
    return f"{text[:-1]}…" if len(text) > _SHOWN_CHARACTERS else text
