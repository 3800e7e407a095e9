"""The container of the native operator's weights: a header, arrays, and the fields that describe them."""

import hashlib
import struct

import numpy as np

from steps.model.tensor import Array

# A change to the layout needs a new format, here and in kernels/c/blob.c.
_MAGIC, _FORMAT = b"ENCODER\0", 1
_LINE = 64


class BlobWriter:
    """Arrays lie in the order in which they are added, and equal ones are stored once."""

    def __init__(self) -> None:
        self._content = bytearray(_LINE)
        self._fields = bytearray()
        self._lines: dict[bytes, int] = {}

    def numbers(self, *values: int) -> None:
        self._fields += struct.pack(f"<{len(values)}i", *values)

    def real(self, value: float) -> None:
        self._fields += struct.pack("<f", value)

    def present(self, thing: object) -> bool:
        self.numbers(thing is not None)
        return thing is not None

    def array(self, array: Array, dtype: str = "<f4") -> None:
        raw = np.ascontiguousarray(array, dtype).tobytes()
        if (digest := hashlib.sha256(raw).digest()) not in self._lines:
            self._lines[digest] = len(self._content) // _LINE
            self._content += raw + bytes(-len(raw) % _LINE)
        self.numbers(self._lines[digest])

    def finish(self) -> Array:
        start = len(self._content)
        self._content += self._fields
        struct.pack_into("<8s3Q", self._content, 0, _MAGIC, _FORMAT, len(self._content), start)
        return np.frombuffer(self._content, np.uint8)
