"""Paddle inference programs, in PIR's JSON and in the protobuf that came before it."""

from dataclasses import dataclass
from pathlib import Path

PIR = "model.json"
LEGACY = "model.pdmodel"
WEIGHTS = "model.pdiparams"


@dataclass(frozen=True)
class Outline:
    inputs: list[str]
    outputs: list[str]
    weights: dict[str, list[int]]
    """Each weight's shape, in the order of the weights file."""
    ops: set[str]


def read_outline(path: Path, *, is_pir: bool) -> Outline:
    if is_pir:
        from steps.sources.paddle.programs.pir import PirProgram

        return PirProgram.read(path).outline()

    from steps.sources.paddle.programs import legacy

    return legacy.read_outline(path)
