"""A part of an Olive config that knows which of its keys were used, so that none is dropped unsaid."""

from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError

from engine import Json, Options, StepError

Left = dict[str, str]
"""What was not carried over: the key's path, and why."""


class Section:
    def __init__(self, content: Any, path: str, left: Left) -> None:
        if not isinstance(content, dict):
            raise StepError(f"{path or 'the config'} must be a mapping of keys to values")
        # Older configs keep their settings in a `config` block.
        inner = content.get("config")
        merged = {**content, "config": None, **inner} if isinstance(inner, dict) else content
        self.keys: Json = {
            key: value for key, value in merged.items() if value not in (None, "DEFAULT_VALUE")
        }
        self.path, self.left = path, left

    def take(self, key: str, default: Any = None) -> Any:
        return self.keys.pop(key, default)

    def text(self, key: str) -> str | None:
        if not isinstance(value := self.take(key), str | None):
            raise StepError(f"{self.path_of(key)} must be a text")
        return value

    def section(self, key: str) -> "Section":
        return Section(self.take(key, {}), self.path_of(key), self.left)

    def path_of(self, key: str) -> str:
        return f"{self.path}.{key}" if self.path else key

    def leave(self, key: str, reason: str) -> None:
        self.left[self.path_of(key)] = reason

    def close(self, reasons: Mapping[str, str], otherwise: str = "nothing here corresponds to it") -> None:
        """Record every key that was not taken."""
        for key in self.keys:
            self.leave(key, reasons.get(key, otherwise))
        self.keys = {}

    def options(self, model: type[Options], names: Mapping[str, str], start: Json | None = None) -> Json:
        """Take the keys in `names`, as the options that they map to. Those that `model` refuses are left."""
        pending: list[tuple[str, ...]] = []
        given = {key: self.take(key) for key in list(self.keys) if key in names}
        for key, value in given.items():
            pending += [(key, inner) for inner in value] if isinstance(value, dict) else [(key,)]

        accepted: Json = dict(start or {})
        while True:  # One option may need another that comes later.
            refused = {}
            for key, *inner in pending:
                value = given[key]
                if inner:  # A mapping's entries are accepted or left one by one.
                    value = {**accepted.get(names[key], {}), inner[0]: value[inner[0]]}
                if reason := _refusal(model, trial := {**accepted, names[key]: value}):
                    refused[key, *inner] = reason
                else:
                    accepted = trial
            if len(refused) == len(pending):
                break
            pending = list(refused)
        for keys, reason in refused.items():
            self.leave(".".join(keys), reason)
        return accepted


def _refusal(model: type[Options], values: Json) -> str | None:
    try:
        model.model_validate(values)
    except ValidationError as error:
        first = error.errors()[0]
        if first["input"] == "SEARCHABLE_VALUES":
            return "a recipe does not search; `matrix` builds several values"
        if first["type"] == "extra_forbidden":
            return "Olive ignores it, and no option has this name"
        return first["msg"].removeprefix("Value error, ")
    return None
