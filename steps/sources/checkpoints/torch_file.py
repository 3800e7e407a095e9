"""What `torch.save` writes, without torch: a pickle whose tensors are views of the storages beside it."""

import io
import math
import mmap
import zipfile
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import IO, Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from engine import StepError
from steps.files.damage import read_head
from steps.sources.checkpoints.pickles import NUMPY, Collected, StandIns, explained, named_leaves, unpickle

Arrays = dict[str, NDArray[Any]]

_WAY_OUT = "load it with PyTorch and save only the weights: `torch.save(model.state_dict(), path)`."
_MAGIC, _PROTOCOL = 0x1950A86A20F9469CFC6C, 1001
_TYPES = {
    "Double": "<f8",
    "Float": "<f4",
    "Half": "<f2",
    "BFloat16": ml_dtypes.bfloat16,
    "Long": "<i8",
    "Int": "<i4",
    "Short": "<i2",
    "Char": "i1",
    "Byte": "u1",
    "Bool": "?",
}


class _Tensor(Collected):
    """Its arguments start with a storage's id, and an offset, a shape and strides, in elements."""


class _Parameter(Collected):
    """Its first argument is a tensor."""


_STAND_INS: StandIns = {
    **NUMPY,
    ("torch._utils", "_rebuild_tensor"): _Tensor,
    ("torch._utils", "_rebuild_tensor_v2"): _Tensor,
    ("torch._utils", "_rebuild_parameter"): _Parameter,
    **{("torch", f"{name}Storage"): name for name in _TYPES},
}


def read_torch(path: Path) -> Arrays:
    """The file's tensors by name. Names in nested dicts are joined with dots."""
    is_zip = read_head(path).startswith(b"PK")
    if is_zip and not zipfile.is_zipfile(path):
        raise StepError(f"{path} is cut short", hint="Download or save it again.")
    with explained(path, "a PyTorch file", _WAY_OUT, may_be_zip=True), path.open("rb") as file:
        return _from_zip(file) if is_zip else _from_stream(file)


def _from_zip(file: IO[bytes]) -> Arrays:
    with zipfile.ZipFile(file) as archive:
        names = archive.namelist()
        top = names[0].partition("/")[0]
        if f"{top}/data.pkl" not in names or f"{top}/constants.pkl" in names:
            raise ValueError("it is a zip archive or a TorchScript program, not saved weights")
        if any(each.compress_type != zipfile.ZIP_STORED for each in archive.infolist()):
            raise ValueError("it was compressed after PyTorch wrote it")
        if f"{top}/byteorder" in names and archive.read(f"{top}/byteorder") != b"little":
            raise ValueError("a big-endian machine wrote it")
        content = archive.read(f"{top}/data.pkl")
        tensors = _tensors(unpickle(io.BytesIO(content), io.BytesIO(content), _STAND_INS))
        return _views(tensors, cache(lambda key: archive.read(f"{top}/data/{key}")))


def _from_stream(file: IO[bytes]) -> Arrays:
    """The format before PyTorch 1.6: five pickles, then each storage's count of elements and its bytes."""
    with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        pickles = (unpickle(file, data, _STAND_INS) for _ in range(5))
        if next(pickles) != _MAGIC or next(pickles) != _PROTOCOL:
            raise ValueError("`torch.save` did not write it")
        _system, saved, keys = pickles
        tensors, place, storages = _tensors(saved), file.tell(), {}
        widths = {each.arguments[0][2]: _dtype(each).itemsize for each in tensors.values()}
        for key in keys:
            size = int.from_bytes(data[place : place + 8], "little") * widths[key]
            storages[key], place = data[place + 8 : place + 8 + size], place + 8 + size
        if place > len(data):
            raise ValueError("it is cut short")
    return _views(tensors, storages.__getitem__)


def _tensors(saved: Any) -> dict[str, _Tensor]:
    leaves = {
        name: leaf.arguments[0] if isinstance(leaf, _Parameter) else leaf
        for name, leaf in named_leaves(saved)
    }
    return {name: leaf for name, leaf in leaves.items() if isinstance(leaf, _Tensor)}


def _dtype(tensor: _Tensor) -> np.dtype[Any]:
    return np.dtype(_TYPES[tensor.arguments[0][1]])  # type: ignore[no-any-return]


def _views(tensors: dict[str, _Tensor], storage: Callable[[str], bytes]) -> Arrays:
    arrays = {}
    for name, tensor in tensors.items():
        (_, _, key, _, _, *part), offset, shape, strides, *rest = tensor.arguments
        values = np.frombuffer(storage(key), _dtype(tensor))
        if any(part) or any(rest[2:]):
            raise ValueError(f"{name} is a kind of view that is not read")
        last = offset + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
        count = math.prod(shape)
        if min([offset, *shape, *strides]) < 0 or (count and last >= len(values)) or count > len(values):
            raise ValueError(f"{name} does not lie within its storage")
        steps = [stride * values.itemsize for stride in strides]
        arrays[name] = np.ndarray(
            shape, values.dtype, values.view(np.uint8)[offset * values.itemsize :], 0, steps
        )
    return arrays
