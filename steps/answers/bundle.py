"""Copies definitions out of this project's source, with all that they use, into one module's text."""

import ast
import sys
from collections.abc import Callable, Iterator
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

_OURS = ("engine", "steps")
_ALLOWED = {"numpy", "onnxruntime", *sys.stdlib_module_names}


class Bundle:
    def __init__(self) -> None:
        self._imports: set[str] = set()
        self._sources: list[str] = []
        self._origins: dict[str, str] = {}

    def add(self, thing: Callable[..., Any]) -> str:
        """Takes in a function or a class, and gives the expression that stands for it."""
        module = thing.__module__
        if thing.__name__ != "<lambda>":
            self._take(module, thing.__qualname__)
            return thing.__qualname__
        text, tree = _parsed(module)
        line = thing.__code__.co_firstlineno
        node = next(node for node in ast.walk(tree) if isinstance(node, ast.Lambda) and node.lineno == line)
        self._take_used(module, node)
        return f"({ast.get_source_segment(text, node)})"

    def text(self) -> str:
        imports = ["from __future__ import annotations", "", *sorted(self._imports)]
        return "\n\n\n".join(["\n".join(imports), *self._sources])

    def _take(self, module: str, name: str) -> None:
        if not (binding := _bindings(module).get(name) or _bindings(module).get("*")):
            raise TypeError(f"{name} is not defined at the top of {module}, so a release cannot carry it")
        node, lines = binding
        if isinstance(node, ast.Import | ast.ImportFrom):
            source = node.module if isinstance(node, ast.ImportFrom) else node.names[0].name
            package = str(source).partition(".")[0]
            if package in _OURS:
                self._take(str(source), name)
            elif package in _ALLOWED:
                self._imports.add(ast.unparse(node))
            else:
                raise TypeError(f"answers need {package} through {module}, and a release may not")
        elif name not in self._origins:
            self._origins[name] = module
            self._take_used(module, node)
            self._sources.append("\n".join(_parsed(module)[0].split("\n")[lines]))
        elif self._origins[name] != module:
            raise TypeError(f"{module} and {self._origins[name]} both define {name}, which answers need")

    def _take_used(self, module: str, node: ast.AST) -> None:
        for name in dict.fromkeys(_free_names(node)):
            if name in _bindings(module):
                self._take(module, name)


def _free_names(node: ast.AST) -> Iterator[str]:
    """Those that it reads and does not bind. Each method of a class has its own."""
    if isinstance(node, ast.ClassDef):
        for part in (*node.decorator_list, *node.bases, *node.body):
            yield from _free_names(part)
        return
    names = [part for part in ast.walk(node) if isinstance(part, ast.Name)]
    bound = {part.arg for part in ast.walk(node) if isinstance(part, ast.arg)}
    bound |= {name.id for name in names if isinstance(name.ctx, ast.Store)}
    yield from (name.id for name in names if name.id not in bound)


@cache
def _parsed(module: str) -> tuple[str, ast.Module]:
    spec = find_spec(module)
    assert spec
    text = Path(str(spec.origin)).read_text(encoding="utf-8")
    return text, ast.parse(text)


@cache
def _bindings(module: str) -> dict[str, tuple[ast.stmt, slice]]:
    """The statement that binds each of the module's names, and its lines."""
    found: dict[str, tuple[ast.stmt, slice]] = {}
    for node in _parsed(module)[1].body:
        first = min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))
        lines = slice(first - 1, node.end_lineno)
        if isinstance(node, ast.ImportFrom):
            found |= {a.asname or a.name: (ast.ImportFrom(node.module, [a], 0), lines) for a in node.names}
        elif isinstance(node, ast.If):  # How `engine` names what it imports on first use.
            match node.body:
                case [ast.ImportFrom(names=[ast.alias(name="*")]) as star]:
                    found["*"] = star, lines
        elif isinstance(node, ast.Import):
            found |= {a.asname or a.name: (ast.Import([a]), lines) for a in node.names}
        elif isinstance(node, ast.FunctionDef | ast.ClassDef):
            found[node.name] = node, lines
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            found |= {target.id: (node, lines) for target in targets if isinstance(target, ast.Name)}
    return found
