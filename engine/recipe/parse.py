"""Reads YAML into a tree of nodes, with YAML 1.2's scalars and with limits on size."""

import json
import math
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import yaml

from engine.errors import closest
from engine.problems import Place, Problem, RecipeError, shown
from engine.recipe.limits import MAX_BYTES, MAX_DEPTH, MAX_VALUES
from engine.recipe.tree import Node

_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False}
# A leading zero makes it text, as in a commit such as 0123456.
_INTEGER = re.compile(r"[-+]?(0|[1-9][0-9]{0,99})")
_FLOAT = re.compile(r"[-+]?((0|[1-9][0-9]{0,99})(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?")
_LINE_BREAK = re.compile("\r\n|[\n\r\x85\u2028\u2029]")
# As text that was copied from a web page has them: in the indentation, or after a key.
_NO_BREAK_SPACE = re.compile(r"[ -]*(\w+: *)?\xa0")
_CONFLICT_MARKER = re.compile(r"<{7}|>{7}|\|{7}|={7}$")
_COLON_WITHOUT_SPACE = re.compile(r"\w+:\S")
_SURROGATE = re.compile("[\ud800-\udfff]")
_NOT_PRINTABLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x84\x86-\x9f\ud800-\udfff\ufffe\uffff]")


def parse_file(path: Path, problems: list[Problem]) -> Node:
    """Mistakes that leave the document readable go to `problems`; the others raise `RecipeError`."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        hint = _where_else(path) if isinstance(error, FileNotFoundError) else None
        raise RecipeError([Problem(f"cannot read {shown(path)}: {error.strerror}", hint=hint)]) from None
    if len(content) > MAX_BYTES:
        hint = "Keep data in a file of its own, and name that file in the recipe."
        raise RecipeError([Problem(f"{shown(path)} is larger than a recipe may be (1 MiB)", hint=hint)])
    return _Parser(decode(content, path), path, problems).document()


def parse_argument(name: str, text: str) -> Node:
    """The value of `--var name=text`: a scalar, or a YAML list or mapping in brackets."""
    place = Place(None, 1, 1, 0, f"--var {name}={text}")
    if _SURROGATE.search(text):  # What Python makes of bytes that are no text in the locale's encoding.
        hint = "Set LANG=C.UTF-8, and give it as UTF-8."
        raise RecipeError([Problem(f'the value of "{name}" is not text in this locale', place, hint)])
    if not text.startswith(("[", "{")):
        return Node(scalar(text) if text else "", place, text)
    problems: list[Problem] = []
    node = _Parser(text, None, problems).document()
    if problems:
        raise RecipeError(problems)
    return replace(node, place=place)


def scalar(text: str) -> str | int | float | bool | None:
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    if _INTEGER.fullmatch(text):
        return int(text)
    return float(text) if _FLOAT.fullmatch(text) and math.isfinite(float(text)) else text


def _where_else(path: Path) -> str:
    beside = {other.stem: other for other in sorted(path.parent.glob("*.y*ml"))}
    if close := closest(path.stem, beside):
        return f'Did you mean "{shown(beside[close])}"?'
    return "Name a recipe. `engine init SOURCE -o FILE` writes one for a model."


def decode(content: bytes, path: Path) -> str:
    encoding = json.detect_encoding(content)  # By a byte order mark or by zero bytes, as YAML does too.
    try:
        return content.decode(encoding)
    except UnicodeDecodeError as error:
        lines = _LINE_BREAK.split(content.decode(encoding, errors="replace"))
        before = _LINE_BREAK.split(error.object[: error.start].decode(encoding, errors="replace"))
        place = Place(path, len(before), len(before[-1]) + 1, 1, lines[min(len(before), len(lines)) - 1])
        hint = "Save it as UTF-8. The bytes alone do not say which code page was meant."
        raise RecipeError([Problem(f"{shown(path)} is not UTF-8 text", place, hint)]) from None


class _Parser:
    def __init__(self, text: str, file: Path | None, problems: list[Problem]) -> None:
        self.text, self.file, self.problems = text, file, problems
        self.lines = _LINE_BREAK.split(text)
        self.events = yaml.parse(text, Loader=_Loader)
        self.anchors: dict[str, Node] = {}
        self.values = 0

    def document(self) -> Node:
        self.refuse_damage()
        try:
            next(self.events)
            if isinstance(next(self.events), yaml.StreamEndEvent):
                return Node(None, self.place(0, 0))
            root = self.node(next(self.events), 0)
            next(self.events)
            if isinstance(event := next(self.events), yaml.DocumentStartEvent):
                raise self.error("a second YAML document starts here", event, "Keep one recipe to a file.")
        except yaml.MarkedYAMLError as error:
            raise RecipeError([self.syntax_problem(error)]) from None
        except (yaml.YAMLError, UnicodeError) as error:
            raise RecipeError([Problem(f"this is not valid YAML: {error}", self.place(0, 0))]) from None
        return root

    def refuse_damage(self) -> None:
        for number, line in enumerate(self.lines):
            if _CONFLICT_MARKER.match(line):
                problem = Problem("a merge conflict is unresolved", self.place(number, 0, 7), "Resolve it.")
                raise RecipeError([problem])
            if found := _NO_BREAK_SPACE.match(line):
                message, hint = "this is a no-break space (U+00A0)", "Type a plain space in its place."
                raise RecipeError([Problem(message, self.place(number, found.end() - 1), hint)])
            if found := _NOT_PRINTABLE.search(line):
                message = f"YAML does not allow the character U+{ord(found[0]):04X}"
                hint = "Remove it, and save the file as UTF-8 text."
                raise RecipeError([Problem(message, self.place(number, found.start()), hint)])

    def syntax_problem(self, error: yaml.MarkedYAMLError) -> Problem:
        mark: Any = error.problem_mark or error.context_mark
        place = self.place(mark.line, mark.column)
        if "\t" in place.excerpt[: place.column]:
            return Problem("a tab is used to indent", place, "YAML takes spaces only.")
        hint = "Check the indentation and the brackets, and quote values that hold ': ' or start with a sign."
        if re.match(r"[^\[{]*[\[{].*(?<![\"'])\$\{", place.excerpt):
            hint = 'Inside { } or [ ], a variable needs quotes: "${name}".'
        elif "escape" in str(error.problem) or "\\" in place.excerpt:
            hint = "A backslash is special in double quotes. Use single quotes, or / in paths."
        return Problem(f"this is not valid YAML: {error.problem}", place, hint)

    def node(self, event: Any, depth: int) -> Node:
        alias = isinstance(event, yaml.AliasEvent)
        if alias and event.anchor not in self.anchors:
            raise self.error(f'no anchor "&{event.anchor}" ends before this alias', event, "Define it first.")
        size, height = _extent(self.anchors[event.anchor]) if alias else (1, 0)
        self.values += size
        if depth + height > MAX_DEPTH:
            raise self.error(f"values nest more than {MAX_DEPTH} deep", event, "Flatten them.")
        if self.values > MAX_VALUES:
            raise self.error(
                f"the file expands to more than {MAX_VALUES:,} values", event, "Use fewer aliases."
            )
        if alias:
            return self.anchors[event.anchor]
        if event.tag not in (None, "!", "tag:yaml.org,2002:str"):
            raise self.error(f"a recipe takes no YAML tags, and this is {event.tag}", event, "Remove it.")

        if isinstance(event, yaml.ScalarEvent):
            typed = event.style or event.tag
            node = Node(event.value if typed else scalar(event.value), self.place_of(event), event.value)
        elif isinstance(event, yaml.SequenceStartEvent):
            items = []
            while not isinstance(item := next(self.events), yaml.SequenceEndEvent):
                items.append(self.node(item, depth + 1))
            node = Node(items, self.place_of(event))
        else:
            node = Node(self.mapping(depth + 1), self.place_of(event))
        if event.anchor:
            self.anchors[event.anchor] = node
        return node

    def mapping(self, depth: int) -> dict[str, Node]:
        own: dict[str, Node] = {}
        merged: dict[str, Node] = {}
        while not isinstance(event := next(self.events), yaml.MappingEndEvent):
            key, value = self.node(event, depth), self.node(next(self.events), depth)
            if key.text is None:
                raise self.error("a key must be a plain word", event, "Write it as key: value.")
            empty = value.text == "" and value.value is None
            if empty and _COLON_WITHOUT_SPACE.match(key.text):
                raise self.error(f'"{key.text}" is read as one word', event, "Put a space after the colon.")
            if key.text == "<<":
                for other in value.items or [value]:
                    if not isinstance(other.value, dict):
                        raise self.error("<< merges mappings only", event, "Give it an alias of a mapping.")
                    merged = other.value | merged
            elif first := own.get(key.text):
                hint = f"It is also at {first.key}. Keep one of the two."
                self.problems.append(Problem(f'duplicate key "{key.text}"', key.place, hint))
            else:
                # An empty value has no text to point at.
                place = key.place if empty else value.place
                own[key.text] = replace(value, key=key.place, place=place)
        return merged | own

    def place(self, line: int, column: int, width: int = 1) -> Place:
        line = min(line, len(self.lines) - 1)
        return Place(self.file, line + 1, column + 1, width, self.lines[line])

    def place_of(self, event: Any) -> Place:
        start, end = event.start_mark, event.end_mark
        return self.place(
            start.line, start.column, end.column - start.column if end.line == start.line else 1
        )

    def error(self, message: str, event: Any, hint: str) -> RecipeError:
        return RecipeError([Problem(message, self.place_of(event), hint)])


def _extent(node: Node) -> tuple[int, int]:
    """How many values a node holds, and how deep they nest."""
    below = [_extent(child) for child in (*node.fields.values(), *node.items)]
    return node.weight + sum(size for size, _ in below), max((height + 1 for _, height in below), default=0)
