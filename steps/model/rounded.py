"""Embeddings as bytes: how they are made, and how they are read back."""

import numpy as np

from steps.model.tensor import Array

INT8_SCALE = 127
"""What a value of 1 becomes."""
BYTE_OFFSET = 128
"""Is taken from each byte of packed bits, as sentence-transformers does."""


def rounded(vectors: Array, precision: str | None) -> Array:
    if precision == "binary":
        return (np.packbits(vectors > 0, axis=-1).astype(np.int16) - BYTE_OFFSET).astype(np.int8)
    return np.rint(vectors * INT8_SCALE).astype(np.int8) if precision == "int8" else vectors


def restored(values: Array, precision: str | None) -> Array:
    """Vectors whose cosines mean something. A bit becomes 1 or -1."""
    if precision == "binary":
        return np.unpackbits((values.astype(np.int16) + BYTE_OFFSET).astype(np.uint8), axis=-1) * 2.0 - 1
    return values / INT8_SCALE if precision == "int8" else values
