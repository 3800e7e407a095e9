"""A .pdparams file: a pickled dict of NumPy arrays, read so that it cannot run code.

Even NumPy's own constructors are unsafe on chosen arguments (an object array is a list of pointers), so the
pickle gets inert stand-ins for them, and the arrays are made afterwards from what those collected.
"""

import mmap
import pickle
import pickletools
import re
from collections import OrderedDict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from engine import StepError
from steps.files.damage import damaged
from steps.sources.checkpoints.safetensors_file import widen_bfloat16

_KIND = "a .pdparams file"
_SLICED = "UnpackBigParamInfor@@"
_NUMERIC = re.compile(r"b1|[iu][1248]|f[248]")
_MOST_OPCODES = 2_000_000  # A tensor takes about 30.


class _Collected:
    """Takes the place of a NumPy object."""

    arguments: tuple[Any, ...] = ()
    state: Any = None

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _Array(_Collected):
    pass


class _Text(_Collected):
    """Bytes, as protocol 2 writes them."""


_ALLOWED: dict[tuple[str, str], Any] = {
    ("numpy", "ndarray"): _Collected,
    ("numpy", "dtype"): _Collected,
    ("numpy.core.multiarray", "_reconstruct"): _Array,
    ("numpy._core.multiarray", "_reconstruct"): _Array,
    ("numpy.core.multiarray", "scalar"): _Collected,
    ("numpy._core.multiarray", "scalar"): _Collected,
    ("_codecs", "encode"): _Text,
    ("collections", "OrderedDict"): OrderedDict,
    ("builtins", "tuple"): tuple,
    ("__builtin__", "tuple"): tuple,
}


class _RefusedError(Exception):
    pass


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) not in _ALLOWED:
            raise _RefusedError(f"{module}.{name}")
        return _ALLOWED[module, name]


def read_pdparams(path: Path) -> dict[str, NDArray[Any]]:
    """The file's arrays by name. Names in nested dicts are joined with dots, and bfloat16 becomes float32."""
    try:
        with path.open("rb") as file:
            with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
                _check_opcodes(data)
            saved = _Unpickler(file, encoding="latin1").load()
        if not isinstance(saved, dict):
            raise ValueError("it holds no dict of weights")
        arrays = dict(_arrays(saved, "", set()))
        for name, slicing in saved.get(_SLICED, {}).items():
            pieces = [arrays.pop(piece) for piece in slicing["slices"]]
            arrays[name] = np.concatenate(pieces).reshape(slicing["OriginShape"])
    except _RefusedError as refused:
        raise StepError(
            f"{path} is a pickle that calls {str(refused)[:100]!r}, which weights have no need of",
            hint="Nothing was run. If you trust the file, load it with Paddle and save only the weights: "
            "`paddle.save(layer.state_dict(), path)`.",
        ) from None
    except Exception as error:  # Unpickling bad data can raise nearly anything.
        known = isinstance(error, ValueError | pickle.UnpicklingError)
        raise damaged(path, _KIND, str(error)[:200] if known else "its content is damaged") from None
    return arrays


def _check_opcodes(data: Any) -> None:
    """The unpickler allocates whatever a length or a memo index asks for, so see first that they are true."""
    try:
        for count, (opcode, argument, _) in enumerate(pickletools.genops(data)):
            if count > _MOST_OPCODES or (opcode.name.endswith("PUT") and (argument or 0) > count):
                break
        else:
            return
    except ValueError:
        if data.tell() >= len(data):
            raise ValueError("it is cut short") from None
    raise ValueError("it is not a pickle of weights, or it is damaged")


def _arrays(saved: dict[Any, Any], prefix: str, seen: set[int]) -> Iterator[tuple[str, NDArray[Any]]]:
    if id(saved) in seen:
        return
    seen.add(id(saved))
    for key, value in saved.items():
        if not isinstance(key, str | int):
            raise ValueError("it has a key that is not a name")
        if isinstance(value, tuple) and len(value) == 2:  # A nested save pairs each array with its own name.
            value = value[1]
        if isinstance(value, _Array):
            yield f"{prefix}{key}", _array(value)
        elif isinstance(value, dict):
            yield from _arrays(value, f"{prefix}{key}.", seen)


def _array(collected: _Array) -> NDArray[Any]:
    _, shape, dtype, by_columns, data = collected.state
    code, byte_order = dtype.arguments[0], dtype.state[1]
    if not _NUMERIC.fullmatch(code) or byte_order not in ("<", ">", "|", "="):
        raise ValueError("it holds an array of something other than numbers")
    if isinstance(data, _Text):
        data = data.arguments[0]
    if isinstance(data, str):
        data = data.encode("latin1")
    array = np.frombuffer(data, byte_order + code).reshape(shape, order="F" if by_columns else "C")
    return widen_bfloat16(array.astype(code, copy=False))
