"""Keeps a model's mask constants out of a comparison with its source."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

# A model rules a choice out by adding -1e4 or less to its logit.
_HIGHEST_MASKED = -9000
_LARGEST_LOGIT = 500
_ROUNDING = 1e-3


def without_masked(expected: Floats, found: Floats) -> tuple[Floats, Floats]:
    """Both, with zeros where both rule a choice out. Against such values, no error in the rest would show."""
    masked = expected <= _HIGHEST_MASKED
    if masked.all() or not masked.any() or np.abs(expected[~masked]).max() > _LARGEST_LOGIT:
        return expected, found
    masked &= np.isclose(found, expected, rtol=_ROUNDING)
    return np.where(masked, 0, expected), np.where(masked, 0, found)
