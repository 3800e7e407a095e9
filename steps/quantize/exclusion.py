"""Resolves `exclude`."""

from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase

import onnx_ir as ir

from engine import StepError
from steps.quantize.subject import Subject

_EXAMPLES = 4


def excluded(patterns: Sequence[int | str], candidates: Mapping[str, ir.Node], subject: Subject) -> list[str]:
    """The ids among `candidates` that the patterns select. Each pattern must select one."""
    found: set[str] = set()
    for pattern in patterns:
        if isinstance(pattern, int):
            layer = _layer(subject.layers, pattern)
            selected = {name for name, node in candidates.items() if node.name in layer}
        else:
            selected = {
                name
                for name, node in candidates.items()
                if any(each == pattern or fnmatchcase(each, pattern) for each in (name, *subject.names(node)))
            }
        if not selected:
            examples = ", ".join(list(candidates)[:_EXAMPLES])
            raise StepError(
                f'exclude: "{pattern}" matches nothing that would be quantized',
                hint=f"A pattern must match a whole name; * stands for any text. Some names: {examples}.",
                option="exclude",
            )
        found |= selected
    return [name for name in candidates if name in found]


def _layer(layers: list[set[str]], number: int) -> set[str]:
    if not -len(layers) <= number < len(layers):
        raise StepError(
            f"exclude: there is no layer {number}; the model has {len(layers)} encoder layers",
            hint="Layers count from 0, and from -1 at the end. Other nodes go by a pattern on their name.",
            option="exclude",
        )
    return layers[number]
