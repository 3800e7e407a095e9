"""Writes a tree of nodes as YAML, with each value as it was typed and the comments of its files."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import yaml

from engine.api.options import is_address, seen_from
from engine.problems import Place
from engine.recipe.model import RecipeFile
from engine.recipe.parse import decode, scalar
from engine.recipe.tree import Node

_PLAIN = re.compile(r"(\.{1,2}/|[\w/])[\w./-]*", re.ASCII)
_SCHEMA = "# yaml-language-server: $schema="

Line = tuple[Place, str]


def recipe_text(recipe: Node, folder: Path, heading: str) -> str:
    lines = [
        line
        for key in RecipeFile.model_fields
        if key in recipe.fields
        for line in _block(key, recipe.fields[key], levels=3 if key == "steps" else 1)
    ]
    above: dict[int, list[str]] = defaultdict(list)
    schemas = []
    for file in dict.fromkeys(node.place.file for node in recipe.walk() if node.place.file):
        own = sorted((at.line, index) for index, (at, _) in enumerate(lines) if at.file == file and at.width)
        for number, comment in _comments(file):
            if comment.startswith(_SCHEMA):
                named = comment.removeprefix(_SCHEMA)
                schemas.append(
                    _SCHEMA + (named if is_address(named) else seen_from(folder, file.parent / named))
                )
            else:
                above[next((index for line, index in own if line >= number), len(lines))].append(comment)

    text = [*schemas[:1], *(f"# {_one_line(line)}" for line in heading.splitlines())]
    for index, (_, line) in enumerate(lines):
        indent = line[: len(line) - len(line.lstrip())]
        text += [*(indent + comment for comment in above[index]), line]
    return "\n".join([*text, *above[len(lines)], ""])


def _block(key: str, node: Node, levels: int) -> Iterator[Line]:
    """Below `levels`, values stand on one line."""
    place = node.key or node.place
    if levels < 1 or not (node.fields or (node.items and levels == 3)):
        yield place, f"{_string(key)}: {_flow(node)}".rstrip()
        return
    yield place, f"{_string(key)}:"
    for name, child in node.fields.items():
        yield from ((at, f"  {line}") for at, line in _block(name, child, levels - 1))
    for item in node.items:
        lines = [line for name, child in item.fields.items() for line in _block(name, child, levels - 2)]
        for index, (at, line) in enumerate(lines or [(item.place, _flow(item))]):
            yield at, f"    {line}" if index else f"  - {line}"


def _flow(node: Node) -> str:
    if isinstance(node.value, dict):
        pairs = (f"{_string(key)}: {_flow(child)}" for key, child in node.value.items())
        return f"{{{', '.join(pairs)}}}"
    if isinstance(node.value, list):
        return f"[{', '.join(_flow(item) or 'null' for item in node.value)}]"
    return _string(node.value) if isinstance(node.value, str) else node.text or ""


def _string(text: str) -> str:
    if _PLAIN.fullmatch(text) and scalar(text) == text:
        return text
    return yaml.safe_dump(text, default_style='"', allow_unicode=True, width=2**30).rstrip("\n")


def _one_line(text: str) -> str:
    return "".join(char if char.isprintable() else " " for char in text)


def _comments(file: Path) -> Iterator[tuple[int, str]]:
    """Each with the number of its line. Only between tokens does # begin one."""
    text = decode(file.read_bytes(), file).removeprefix("\ufeff")
    start, line = 0, 1
    for token in yaml.scan(text, Loader=yaml.SafeLoader):
        for offset, part in enumerate(text[start : token.start_mark.index].splitlines()):
            if "#" in part:
                yield line + offset, part[part.index("#") :].rstrip()
        if token.end_mark.index >= start:
            start, line = token.end_mark.index, token.end_mark.line + 1
