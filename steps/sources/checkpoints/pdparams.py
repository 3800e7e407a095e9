"""A .pdparams file: a pickled dict of NumPy arrays."""

import mmap
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steps.sources.checkpoints.pickles import (
    NUMPY,
    PickledArray,
    explained,
    named_leaves,
    numpy_array,
    unpickle,
)
from steps.sources.checkpoints.safetensors_file import widen_bfloat16

_SLICED = "UnpackBigParamInfor@@"
_WAY_OUT = "load it with Paddle and save only the weights: `paddle.save(layer.state_dict(), path)`."


def read_pdparams(path: Path) -> dict[str, NDArray[Any]]:
    """The file's arrays by name. Names in nested dicts are joined with dots, and bfloat16 becomes float32."""
    with explained(path, "a .pdparams file", _WAY_OUT):
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            saved = unpickle(file, data, NUMPY)
        arrays = {}
        for name, leaf in named_leaves(saved):
            # A nested save pairs each array with its own name.
            value = leaf[1] if isinstance(leaf, tuple) and len(leaf) == 2 else leaf
            if isinstance(value, PickledArray):
                arrays[name] = widen_bfloat16(numpy_array(value))
        for name, slicing in saved.get(_SLICED, {}).items():
            pieces = [arrays.pop(piece) for piece in slicing["slices"]]
            arrays[name] = np.concatenate(pieces).reshape(slicing["OriginShape"])
    return arrays
