"""What a layout is given, and what it must provide."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from engine import Json, StepError
from steps.artifacts import OnnxModel
from steps.model.tensor import Tensors

Consumer = Callable[[Tensors], Tensors]


@dataclass(frozen=True)
class Job:
    layout: str
    model: OnnxModel
    out: Path
    scratch: Path
    options: Mapping[str, str]
    """The layout's own, with their defaults."""
    note: Callable[[str], None]

    def refuse(self, reason: str, hint: str) -> StepError:
        return StepError(f"the {self.layout} layout {reason}", hint=hint, option="layout")


class Written(NamedTuple):
    facts: Json
    """For the manifest."""
    card: list[str]
    """Paragraphs of Markdown that say how to load it. `{stem}` stands for the folder."""


@dataclass(frozen=True, kw_only=True)
class Layout:
    write: Callable[[Job], Written]
    open: Callable[[Job], Consumer]
    """Reads the written folder, and answers as its consumers will."""
    tokenizes: bool
    """Its consumers then take `text` and `text_pair`, and answer by role. Others run the model as it is."""
    batches: bool = True
    options: Mapping[str, str]
    """Those of the step's options that it reads, with their defaults."""


def write_json(path: Path, value: object) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(json.dumps(value, indent=2, ensure_ascii=False).encode() + b"\n")
