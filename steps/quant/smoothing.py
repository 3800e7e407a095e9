"""Smoothing moves a channel's size from the activations into the weights, whose product stays the same.

Only square roots are used, as they are exact on every CPU and powers are not.
"""

import numpy as np

from steps.model.tensor import Array
from steps.quant.channels import Channels, snap

# A channel that was quiet in calibration may not always be, so it must not be amplified much.
_QUIET = 1 / 4
_NEGLIGIBLE = 1 / 256


def outlier_smoothing(channels: Channels, matrix: Array) -> Array:
    """SmoothQuant at strength 3/4, for an input with one range for all tokens."""
    peak = _floored(channels.peak, _QUIET)
    weight_peak = _floored(np.abs(matrix).max(axis=1).astype(np.float64), _NEGLIGIBLE)
    return np.asarray(np.sqrt(np.sqrt(peak * peak * peak / weight_peak)))


def balanced_smoothing(channels: Channels, matrix: Array) -> Array:
    """Shares the rounding error evenly between activations and weights."""
    size = np.sqrt(_floored(channels.peak, _QUIET) * np.sqrt(_floored(channels.mean_square, _QUIET)))
    weight_size = np.sqrt(snap(np.einsum("ij,ij->i", matrix, matrix, dtype=np.float64)))
    return np.asarray(np.sqrt(size / _floored(weight_size, _NEGLIGIBLE)))


def _floored(sizes: Array, share: float) -> Array:
    """No less than `share` of the median."""
    active = sizes[sizes > 0]
    return np.maximum(sizes, np.median(active) * share if active.size else 1)
