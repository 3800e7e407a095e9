"""Replaces ${name} in a recipe's values."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from engine.errors import did_you_mean
from engine.problems import Place, Problem, RecipeError
from engine.recipe.limits import MAX_BYTES, MAX_DEPTH, MAX_VALUES
from engine.recipe.tree import Node

_REFERENCE = re.compile(r"\$\$\{|\$\{([^{}]*)(\}?)")


@dataclass
class Variables:
    definitions: Mapping[str, Node]
    problems: list[Problem]
    values: int = 0
    """How many it has gone through."""
    _open: list[str] = field(default_factory=list)

    def substitute(self, node: Node, depth: int = 0) -> Node:
        self.values += node.weight
        if self.values > 2 * MAX_VALUES or depth > 2 * MAX_DEPTH:
            raise RecipeError([_too_large(node.place)])
        if isinstance(node.value, dict):
            return replace(node, value={k: self.substitute(v, depth + 1) for k, v in node.value.items()})
        if isinstance(node.value, list):
            return replace(node, value=[self.substitute(item, depth + 1) for item in node.value])
        if not isinstance(node.value, str) or "${" not in node.value:
            return node
        if (whole := _REFERENCE.fullmatch(node.value)) and whole[2]:
            # It keeps its type, and its place: a path is relative to the file that names it.
            value = self._look_up(whole, node, depth)
            return replace(value, key=node.key) if value else replace(node, broken=True)
        return self._interpolate(node, node.value, depth)

    def _interpolate(self, node: Node, template: str, depth: int) -> Node:
        text, end, broken = "", 0, False
        for match in _REFERENCE.finditer(template):
            text, end = text + template[end : match.start()], match.end()
            if match[0] == "$${":
                text += "${"
            elif (value := self._look_up(match, node, depth)) is None or value.broken:
                broken = True
            elif value.text is None:
                message = f'the variable "{match[1]}" is a list or mapping, so it cannot be part of a text'
                self.problems.append(Problem(message, _place_of(match, node), "Use it as the whole value."))
                broken = True
            else:
                text += value.text
            if len(text) > MAX_BYTES:
                raise RecipeError([_too_large(node.place)])
        text += template[end:]
        return replace(node, value=text, text=text, broken=broken)

    def _look_up(self, match: re.Match[str], user: Node, depth: int) -> Node | None:
        name, place = match[1], _place_of(match, user)
        definition = self.definitions.get(name)
        if not match[2]:
            problem = Problem("${ is not closed", place, "Add the }, or write $${ for these two characters.")
        elif definition is None:
            hint = did_you_mean(name, self.definitions) if self.definitions else "Define it under `vars`."
            problem = Problem(f'undefined variable "{name}"', place, hint)
        elif definition.value is None and definition.text == "":
            hint = f"Pass --var {name}=VALUE, or give it a value here."
            problem = Problem(f'the variable "{name}" has no value', definition.place, hint)
        elif name in self._open:
            cycle = " -> ".join([*self._open[self._open.index(name) :], name])
            problem = Problem(f"variables refer to each other: {cycle}", place, "Give one a plain value.")
        else:
            self._open.append(name)
            value = self.substitute(definition, depth + 1)
            self._open.pop()
            return value
        self.problems.append(problem)
        return None


def is_reference(node: Node) -> bool:
    """Whether it is one variable and nothing else."""
    return bool(isinstance(node.value, str) and (whole := _REFERENCE.fullmatch(node.value)) and whole[2])


def expanded(node: Node, definitions: Mapping[str, Node]) -> Node:
    """Without its variables, and fit to stand in a recipe again."""

    def escaped(leaf: Node) -> Node:
        return leaf.saying(leaf.value.replace("${", "$${")) if isinstance(leaf.value, str) else leaf

    return Variables(definitions, []).substitute(node).mapped(escaped)


def references(*nodes: Node) -> set[str]:
    """The names of the variables that are used anywhere in `nodes`."""
    texts = (node.text for root in nodes for node in root.walk() if node.text)
    return {match[1] for text in texts for match in _REFERENCE.finditer(text) if match[1]}


def _place_of(match: re.Match[str], node: Node) -> Place:
    column = node.place.excerpt.find(match[0], node.place.column - 1)
    return replace(node.place, column=column + 1, width=len(match[0])) if column >= 0 else node.place


def _too_large(place: Place) -> Problem:
    return Problem("variables expand to more than a recipe may hold", place, "Nest fewer of them.")
