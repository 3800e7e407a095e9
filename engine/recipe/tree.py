"""A YAML document whose every value remembers where it was written."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from engine.problems import Place


@dataclass(frozen=True, eq=False)
class Node:
    value: "dict[str, Node] | list[Node] | str | int | float | bool | None"
    place: Place
    text: str | None = None
    """A scalar as it was typed."""
    key: Place | None = None
    """Where its key is, in a mapping."""
    broken: bool = False
    """A mistake here was reported already."""

    @property
    def fields(self) -> "dict[str, Node]":
        return self.value if isinstance(self.value, dict) else {}

    @property
    def items(self) -> "list[Node]":
        return self.value if isinstance(self.value, list) else []

    @property
    def weight(self) -> int:
        """How many values it counts as, without its children. A long text counts as several."""
        return 1 + len(self.text or "") // 100

    def child(self, part: str | int) -> "Node | None":
        if isinstance(part, int) and 0 <= part < len(self.items):
            return self.items[part]
        return self.fields.get(str(part))

    def follow(self, location: Sequence[str | int]) -> "tuple[Node, tuple[str | int, ...]]":
        """The deepest node on a pydantic error's path, and that path without its names of union members."""
        node = self
        path: list[str | int] = []
        for part in location:
            if child := node.child(part):
                node = child
                path.append(part)
        return node, tuple(path)

    def section(self, key: str) -> "dict[str, Node]":
        """The mapping under `key`, or an empty one."""
        return self.fields[key].fields if key in self.fields else {}

    def walk(self) -> Iterator["Node"]:
        yield self
        for child in (*self.fields.values(), *self.items):
            yield from child.walk()

    def without(self, *keys: str) -> "Node":
        dropped = set(keys)
        return replace(self, value={key: node for key, node in self.fields.items() if key not in dropped})

    def saying(self, text: str) -> "Node":
        return replace(self, value=text, text=text)

    def mapped(self, change: "Callable[[Node], Node]") -> "Node":
        """With `change` applied to each scalar."""
        if isinstance(self.value, dict):
            return replace(self, value={key: node.mapped(change) for key, node in self.value.items()})
        if isinstance(self.value, list):
            return replace(self, value=[node.mapped(change) for node in self.value])
        return change(self)

    def plain(self) -> Any:
        if isinstance(self.value, dict):
            return {key: node.plain() for key, node in self.value.items()}
        return [node.plain() for node in self.value] if isinstance(self.value, list) else self.value
