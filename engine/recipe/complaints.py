"""Turns pydantic's errors into problems in plain words, each with its place."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any, get_args

from pydantic import BaseModel
from pydantic_core import ErrorDetails

from engine.errors import closest, did_you_mean
from engine.problems import Problem
from engine.recipe.tree import Node

_PLAIN_WORDS = {
    "dict_type": "a mapping",
    "model_type": "a mapping",
    "list_type": "a list",
    "tuple_type": "a list",
    "string_type": "text",
    "int_type": "a whole number",
    "int_parsing": "a whole number",
    "int_from_float": "a whole number",
    "float_type": "a number",
    "float_parsing": "a number",
    "bool_type": "true or false",
    "bool_parsing": "true or false",
}


def explain(
    model: type[BaseModel], root: Node, errors: list[ErrorDetails], owner: str, noun: str
) -> Iterator[Problem]:
    located = [(*root.follow(error["loc"]), error) for error in errors]
    wrong: dict[tuple[str | int, ...], list[ErrorDetails]] = {}
    suggestions = []
    for node, path, error in located:
        if error["type"] == "extra_forbidden":
            hint = did_you_mean(str(path[-1]), _keys_at(model, path[:-1]))
            suggestions.append(hint)
            yield Problem(f'{owner} has no {noun} "{_dotted(path)}"', node.key, hint)
        elif error["loc"] and error["loc"][-1] == "[key]":
            yield Problem(f'{owner} cannot take the name "{path[-1]}"', node.key, _sentence(_reason(error)))
        elif error["type"] != "missing" and not node.broken:
            # When one member of a union fits the value's shape, the others' complaints are noise.
            deeper = any(len(other) > len(path) and other[: len(path)] == path for _, other, _ in located)
            if not (deeper and error["type"].endswith("_type")):
                wrong.setdefault(path, []).append(error)
    for node, path, error in located:
        name = error["loc"][-1] if error["type"] == "missing" else None
        if name is not None and f'Did you mean "{name}"?' not in suggestions:
            message = f'{owner} needs the {noun} "{_dotted((*path, name))}"'
            yield Problem(message, node.key or node.place, f"Add `{name}: ...`.")
    for path, complaints in wrong.items():
        yield _wrong_value(root.follow(path)[0], path, complaints, owner)


def subject_of(path: Sequence[str | int], owner: str) -> str:
    return f'"{_dotted(path)}" of {owner}' if path else owner


def _wrong_value(node: Node, path: Sequence[str | int], errors: list[ErrorDetails], owner: str) -> Problem:
    subject = subject_of(path, owner)
    if own := next((error for error in errors if error["type"] in ("value_error", "assertion_error")), None):
        message, _, hint = _reason(own).partition(". ")
        return Problem(
            f"{subject}: {message}", node.place if path else node.key or node.place, _sentence(hint)
        )
    wanted = " or ".join(dict.fromkeys(map(_reason, errors)))
    choices = [
        choice
        for error in errors
        if error["type"] == "literal_error"
        for choice in re.findall(r"'([^']*)'", error["ctx"]["expected"])
    ]
    guess = closest(node.text or "", choices)
    if wanted == _PLAIN_WORDS["float_type"] and re.fullmatch(r"-?\d+,\d+", node.text or ""):
        guess = str(node.text).replace(",", ".")
    if _PLAIN_WORDS["dict_type"] in wanted and re.match(r"\w+:[^\s/]", node.text or ""):
        guess = str(node.text).replace(":", ": ", 1)
    hint = f"Expected {wanted}." + (f' Did you mean "{guess}"?' if guess else "")
    return Problem(f"{subject} cannot be {_described(node)}", node.place, hint)


def _reason(error: ErrorDetails) -> str:
    reason = re.sub(r"^(Value error, |Assertion failed, |Input should be )", "", error["msg"])
    reason = re.sub(r"^(\w+) should (have|match) ", r"a \1 with ", reason).replace(" after validation", "")
    return _PLAIN_WORDS.get(error["type"], reason)


def _sentence(text: str) -> str | None:
    return (text if text.endswith((".", "?")) else f"{text}.") if text else None


def _described(node: Node) -> str:
    if node.value is None:
        return "empty"
    if node.text is None:
        return ("a mapping" if isinstance(node.value, dict) else "a list") if node.value else "empty"
    return json.dumps(node.text[:80], ensure_ascii=False) if isinstance(node.value, str) else node.text


def _dotted(path: Sequence[str | int]) -> str:
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in path).lstrip(".")


def _keys_at(model: type[BaseModel], path: Sequence[str | int]) -> list[str]:
    fields = _fields_in(model)
    for part in path:
        if part in fields:
            fields = _fields_in(fields[str(part)])
    return list(fields)


def _fields_in(annotation: Any) -> dict[str, Any]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return {field.alias or name: field.annotation for name, field in annotation.model_fields.items()}
    return {name: inner for argument in get_args(annotation) for name, inner in _fields_in(argument).items()}
