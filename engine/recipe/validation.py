"""Validates a node with a pydantic model, reading each value as that model needs it."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from engine.problems import Problem
from engine.recipe.complaints import explain, subject_of
from engine.recipe.limits import MAX_MISTAKES
from engine.recipe.parse import scalar
from engine.recipe.tree import Node

Model = TypeVar("Model", bound=BaseModel)

_MAY_WANT_TEXT = {"string_type", "literal_error", "value_error"}


class _Written(str):
    """Text that knows where it was written, should it be a path."""

    node: Node

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (str(self),)


def validate(
    model: type[Model], node: Node, problems: list[Problem], owner: str, noun: str = "key"
) -> Model | None:
    """`node` as a `model`. Where only optional keys are wrong it goes without them, so checking can go on."""
    parsed, errors = _attempt(model, node)
    if parsed is not None:
        problems.extend(_booleans_taken_as_numbers(node, parsed.model_dump(by_alias=True), owner))
        return parsed
    problems.extend(explain(model, node, errors[:MAX_MISTAKES], owner, noun))
    return _attempt(model, node.without(*(str(error["loc"][0]) for error in errors if error["loc"])))[0]


def path_nodes(model: type[BaseModel], root: Node) -> list[Node]:
    """Those that `model` reads as paths."""
    found: list[Node] = []
    _attempt(model, root, found.append)
    return found


def _attempt(
    model: type[Model], root: Node, on_path: Callable[[Node], None] = lambda _: None
) -> tuple[Model | None, list[ErrorDetails]]:
    def base_of(text: str) -> Path:
        # A validator may have taken it out of a longer text, such as model.py:factory.
        holders = (node for node in root.walk() if node.text and str(text) in node.text)
        node = text.node if isinstance(text, _Written) else next(holders, root)
        on_path(node)
        return node.place.folder

    # A revision 1234e56 or a version 1.10 reads as a number. Where text is wanted, it is what was typed.
    # The other way round, a quoted number may be one of several choices.
    retyped: set[Node] = set()
    while True:
        try:
            return model.model_validate(_value(root, retyped), context={"base_of": base_of}), []
        except ValidationError as failure:
            errors = failure.errors(include_url=False)
        suspects = {root.follow(error["loc"])[0] for error in errors if error["type"] in _MAY_WANT_TEXT}
        numbers = {node for node in suspects if isinstance(node.value, int | float)}
        choices = {root.follow(error["loc"])[0] for error in errors if error["type"] == "literal_error"}
        numbers |= {node for node in choices if type(scalar(node.text or "")) is int}
        if numbers <= retyped:
            return None, errors
        retyped |= numbers


def _value(node: Node, retyped: set[Node]) -> Any:
    if isinstance(node.value, dict):
        return {key: _value(child, retyped) for key, child in node.value.items()}
    if isinstance(node.value, list):
        return [_value(child, retyped) for child in node.value]
    if isinstance(node.value, str) and node in retyped:
        return scalar(node.value)
    if isinstance(node.value, str) or node in retyped:
        text = _Written(node.text)
        text.node = node
        return text
    return node.value


def _booleans_taken_as_numbers(node: Node, parsed: Any, owner: str, *path: str | int) -> Iterator[Problem]:
    """Pydantic reads true as 1, which nobody means."""
    if isinstance(node.value, bool) and type(parsed) in (int, float):
        yield Problem(f"{subject_of(path, owner)} cannot be {node.text}", node.place, "Expected a number.")
    elif isinstance(parsed, dict):
        for key, child in node.fields.items():
            yield from _booleans_taken_as_numbers(child, parsed.get(key), owner, *path, key)
    elif isinstance(parsed, list | tuple):
        for index, (child, item) in enumerate(zip(node.items, parsed, strict=False)):
            yield from _booleans_taken_as_numbers(child, item, owner, *path, index)
