"""Writes answers as they come, so that there may be any number."""

import json
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import numpy as np

from engine import Json
from engine.commands import UsageError
from steps.artifacts import ModelInfo
from steps.measure.compare import is_per_token
from steps.model.tensor import Array

_INSTEAD = "Write a .jsonl file."


def write_lines(path: Path, answers: Iterable[Json]) -> None:
    with _replacing(path) as file:
        file.writelines(f"{json.dumps(found, ensure_ascii=False)}\n".encode() for found in answers)


def role_for_array(info: ModelInfo) -> str:
    """The model's first output, if that has one shape for every text."""
    spec = info.outputs[0]
    if info.text and info.text.stride is not None:
        raise UsageError("a .npy file has a row for each text, and this model has windows", hint=_INSTEAD)
    if is_per_token(spec.role, len(spec.shape)):
        raise UsageError(
            f"a .npy file has a row for each text, and {spec.name} is for each token", hint=_INSTEAD
        )
    return spec.role or spec.name


def write_array(path: Path, rows: Iterable[Array], count: int, is_scalar: bool) -> None:
    with _replacing(path) as file:
        shape = None
        for row in rows:
            if shape is None:
                shape = row.shape
                whole = (count,) if is_scalar else (count, *shape)
                header = {"descr": row.dtype.str, "fortran_order": False, "shape": whole}
                np.lib.format.write_array_header_1_0(file, header)
            if row.shape != shape:
                raise UsageError("the model's output has another shape for some texts", hint=_INSTEAD)
            file.write(row.tobytes())


@contextmanager
def _replacing(path: Path) -> Iterator[BinaryIO]:
    """A run that fails or is stopped leaves no file that looks whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    unfinished = path.with_name(f".{uuid.uuid4().hex}.unfinished")
    try:
        with unfinished.open("wb") as file:
            yield file
        unfinished.replace(path)
    except OSError as error:
        error.filename = str(path)
        raise
    finally:
        unfinished.unlink(missing_ok=True)
