"""Paddle's binary tensor records: one to a file in a fluid folder, or back to back in a combined file."""

import math
import mmap
import struct
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
from google.protobuf.empty_pb2 import Empty
from google.protobuf.message import DecodeError
from google.protobuf.unknown_fields import UnknownFieldSet
from numpy.typing import NDArray

from steps.files.damage import damaged

_KIND = "a Paddle variable"
# Paddle's VarType numbers.
_DTYPES: dict[int, Any] = {
    0: "?",
    1: "<i2",
    2: "<i4",
    3: "<i8",
    4: "<f2",
    5: "<f4",
    6: "<f8",
    20: "u1",
    21: "i1",
    22: ml_dtypes.bfloat16,
}
_TYPE, _SIZE = (1, 0), (2, 0)  # Protobuf fields 1 and 2, both varints.
_LONGEST_DESCRIPTOR = 256


def read_tensor(path: Path) -> NDArray[Any]:
    first, *more = read_records(path)
    if more:
        raise damaged(path, _KIND, f"it holds {len(more) + 1} tensors, not one")
    return first.copy()  # A view would keep its file open, and a checkpoint has hundreds.


def read_records(path: Path) -> list[NDArray[Any]]:
    """Every tensor of a file, in order, as read-only views of it. The file does not hold their names."""
    try:
        with path.open("rb") as file:
            data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        records = []
        while data.tell() < len(data):
            records.append(_record(data))
    except (OSError, ValueError) as error:
        raise damaged(path, _KIND, str(error)) from None
    return records


def _record(data: mmap.mmap) -> NDArray[Any]:
    def take(count: int) -> memoryview:
        start = data.tell()
        if start + count > len(data):
            raise ValueError(f"it is cut short at {len(data)} bytes, of at least {start + count}")
        data.seek(start + count)
        return memoryview(data)[start : start + count]

    version, levels = struct.unpack("<IQ", take(12))
    if version != 0:
        raise ValueError("it does not start as one")
    for _ in range(levels):  # Sequence offsets, which weights do not have.
        take(*struct.unpack("<Q", take(8)))
    version, length = struct.unpack("<II", take(8))
    if version != 0 or length > _LONGEST_DESCRIPTOR:
        raise ValueError("its header is damaged")
    dtype, shape = _descriptor(bytes(take(length)))
    return np.frombuffer(take(math.prod(shape) * dtype.itemsize), dtype).reshape(shape)


def _descriptor(message: bytes) -> tuple[np.dtype[Any], list[int]]:
    """The TensorDesc message, read without its schema, which only the slow Paddle has."""
    try:
        fields = list(UnknownFieldSet(Empty.FromString(message)))
    except DecodeError:
        fields = []
    if [(field.field_number, field.wire_type) for field in fields] != [_TYPE] + [_SIZE] * (len(fields) - 1):
        raise ValueError("its header is damaged")
    number, *shape = (field.data for field in fields)
    if number not in _DTYPES:
        raise ValueError(f"its element type, number {number}, is unknown")
    return np.dtype(_DTYPES[number]), shape
