"""What `joblib.dump` writes of a scikit-learn model: a pickle with each array's bytes in its midst."""

import io
import math
import pickle
import re
from typing import Any

import numpy as np

from steps.sources.checkpoints.pickles import (
    NUMPY,
    Collected,
    PickledArray,
    StandIns,
    numpy_array,
    stand_in,
    type_code,
)

_VALUES = re.compile(r"b1|[iu][1248]|f[248]|U[0-9]{1,5}")


class _Wrapper(Collected):
    """Says what array follows."""


def read_joblib(content: bytes, stand_ins: StandIns) -> Any:
    return _Unpickler(
        io.BytesIO(content), {**NUMPY, ("joblib.numpy_pickle", "NumpyArrayWrapper"): _Wrapper, **stand_ins}
    ).load()


class _Unpickler(pickle._Unpickler):
    """Python's own, since only that lets an opcode read on. It allocates no more than the file holds."""

    stack: list[Any]
    dispatch = {
        code: load for code, load in pickle._Unpickler.dispatch.items() if code != pickle.BYTEARRAY8[0]
    }

    def __init__(self, file: io.BytesIO, stand_ins: StandIns) -> None:
        super().__init__(file, encoding="latin1")
        self._file, self._stand_ins = file, stand_ins

    def find_class(self, module: str, name: str) -> Any:
        return stand_in(self._stand_ins, module, name)

    def _build(self) -> None:
        state, built = self.stack.pop(), self.stack[-1]
        if not isinstance(built, Collected):
            raise ValueError("it is not a pickle of a model")
        built.state = state
        if isinstance(built, _Wrapper):
            self.stack[-1] = self._following(state)
        elif isinstance(built, PickledArray):
            self.stack[-1] = (
                _of_objects(state[4]) if isinstance(state[4], list) else numpy_array(built, _VALUES)
            )

    def _following(self, wrapper: dict[str, Any]) -> Any:
        if wrapper["dtype"].arguments[0].startswith("O"):
            return _Unpickler(self._file, self._stand_ins).load()
        if wrapper.get("numpy_array_alignment_bytes"):
            self._file.read(self._file.read(1)[0])
        dtype, shape = np.dtype(type_code(wrapper["dtype"], _VALUES)), wrapper["shape"]
        values = np.frombuffer(self._file.read(math.prod(shape) * dtype.itemsize), dtype)
        return values.reshape(shape, order=wrapper["order"])

    dispatch[pickle.BUILD[0]] = _build  # type: ignore[assignment]


def _of_objects(values: list[Any]) -> Any:
    if not all(isinstance(value, str | int | float) for value in values):
        raise ValueError("it holds an array of something other than numbers and names")
    return np.array(values)
