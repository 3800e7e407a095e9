"""Reads pickles so that they cannot run code.

Even NumPy's own constructors are unsafe on chosen arguments (an object array is a list of pointers), so a
pickle gets inert stand-ins for all that it names, and arrays are made afterwards from what those collected.
"""

import pickle
import pickletools
import re
from collections import OrderedDict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from engine import StepError
from steps.files.damage import damaged

StandIns = Mapping[tuple[str, str], Any]
"""By module and name."""

_NUMERIC = re.compile(r"b1|[iu][1248]|f[248]")
_MOST_OPCODES = 2_000_000  # A tensor takes about 30.


class Collected:
    """Takes the place of an object."""

    arguments: tuple[Any, ...] = ()
    state: Any = None

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state


class PickledArray(Collected):
    pass


class _Text(Collected):
    """Bytes, as protocol 2 writes them."""


NUMPY: StandIns = {
    ("numpy", "ndarray"): Collected,
    ("numpy", "dtype"): Collected,
    ("numpy.core.multiarray", "_reconstruct"): PickledArray,
    ("numpy._core.multiarray", "_reconstruct"): PickledArray,
    ("numpy.core.multiarray", "scalar"): Collected,
    ("numpy._core.multiarray", "scalar"): Collected,
    ("_codecs", "encode"): _Text,
    ("collections", "OrderedDict"): OrderedDict,
    ("builtins", "tuple"): tuple,
    ("__builtin__", "tuple"): tuple,
}


class RefusedError(Exception):
    """Its text is the name that has no stand-in."""


def stand_in(stand_ins: StandIns, module: str, name: str) -> Any:
    if (module, name) not in stand_ins:
        raise RefusedError(f"{module}.{name}")
    return stand_ins[module, name]


def unpickle(file: IO[bytes], data: Any, stand_ins: StandIns) -> Any:
    """The pickle at the position of `file`. `data` reads the same bytes, and allocates none that it lacks.

    What is stored outside the pickle comes back as its persistent id.
    """

    class Unpickler(pickle.Unpickler):
        def find_class(self, module: str, name: str) -> Any:
            return stand_in(stand_ins, module, name)

        def persistent_load(self, saved: Any) -> Any:
            return saved

    data.seek(file.tell())
    _check_opcodes(data)
    return Unpickler(file, encoding="latin1").load()


@contextmanager
def explained(path: Path, kind: str, way_out: str, *, may_be_zip: bool = False) -> Iterator[None]:
    """Turns all that reading a pickle raises into one error."""
    try:
        yield
    except RefusedError as refused:
        raise StepError(
            f"{path} is a pickle that calls {str(refused)[:100]!r}, which weights have no need of",
            hint=f"Nothing was run. If you trust the file, {way_out}",
        ) from None
    except Exception as error:  # Unpickling bad data can raise nearly anything.
        known = isinstance(error, ValueError | pickle.UnpicklingError)
        cause = str(error)[:200] if known else "its content is damaged"
        raise damaged(path, kind, cause, may_be_zip=may_be_zip) from None


def named_leaves(saved: Any, prefix: str = "", seen: set[int] | None = None) -> Iterator[tuple[str, Any]]:
    """The values of nested dicts, whose keys are joined with dots."""
    if not isinstance(saved, dict):
        raise ValueError("it holds no dict of weights")
    seen = set() if seen is None else seen
    if id(saved) in seen:
        return
    seen.add(id(saved))
    for key, value in dict.items(saved):
        if not isinstance(key, str | int):
            raise ValueError("it has a key that is not a name")
        if isinstance(value, dict):
            yield from named_leaves(value, f"{prefix}{key}.", seen)
        else:
            yield f"{prefix}{key}", value


def type_code(dtype: Collected, allowed: re.Pattern[str] = _NUMERIC) -> str:
    """With its byte order first."""
    code, byte_order = dtype.arguments[0], dtype.state[1]
    if not allowed.fullmatch(code) or byte_order not in ("<", ">", "|", "="):
        raise ValueError("it holds an array of something other than numbers")
    return str(byte_order + code)


def numpy_array(collected: PickledArray, allowed: re.Pattern[str] = _NUMERIC) -> NDArray[Any]:
    _, shape, dtype, by_columns, data = collected.state
    code = type_code(dtype, allowed)
    if isinstance(data, _Text):
        data = data.arguments[0]
    if isinstance(data, str):
        data = data.encode("latin1")
    array = np.frombuffer(data, code).reshape(shape, order="F" if by_columns else "C")
    return array.astype(code[1:], copy=False)


def _check_opcodes(data: Any) -> None:
    """The unpickler allocates whatever a length or a memo index asks for, so see first that they are true."""
    try:
        for count, (opcode, argument, _) in enumerate(pickletools.genops(data)):
            if count > _MOST_OPCODES or (opcode.name.endswith("PUT") and (argument or 0) > count):
                break
        else:
            return
    except ValueError:
        if not data.read(1):
            raise ValueError("it is cut short") from None
    raise ValueError("it is not a pickle of weights, or it is damaged")
