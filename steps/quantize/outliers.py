"""Finds the few rows of a matrix whose weights are too large to share an int8 scale with the others.

BERT has columns in which two or three weights are 300 times the average. One scale for such a column rounds
nearly all the rest of it to zero.
"""

from dataclasses import replace

import numpy as np

from steps.onnx.values import Array
from steps.quantize.activations import Scheme

_LEVELS = 127
_ROWS = 8
# Divided by this, a channel no longer counts towards a token's peak.
_MUTED = 2.0**24


def set_apart(scheme: Scheme, matrix: Array) -> tuple[Scheme, Array]:
    """The scheme for the other channels, and the rows to keep in float32.

    There are none unless some column's step would be larger than its average weight.
    """
    sizes = np.abs(matrix)
    averages = sizes.sum(axis=0) / np.maximum(np.count_nonzero(sizes, axis=0), 1)
    if (sizes.max(axis=0) <= _LEVELS * averages).all():
        return scheme, np.zeros(0, np.int64)
    excess = (sizes / np.where(averages > 0, averages, 1)).max(axis=1)
    rows = np.sort(np.argsort(-excess, kind="stable")[:_ROWS])
    smoothing = scheme.smoothing.copy()
    smoothing[rows] *= _MUTED
    return replace(scheme, smoothing=smoothing), rows
