"""What a linear layer's input looks like, channel by channel."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from steps.model.tensor import Array

# A grid of about 2%: the odds that two CPUs round one of a model's statistics apart are about 1e-7.
_MANTISSA_BITS = 6
_FINEST_STEP = 2.0**-16  # Of the tensor's peak.


@dataclass(frozen=True)
class Channels:
    """Statistics along a tensor's last axis, over the real tokens."""

    rows: int
    low: Array
    high: Array
    mean: Array
    mean_square: Array

    @classmethod
    def of(cls, rows: Array) -> Self:
        squares = np.einsum("ij,ij->j", rows, rows) / len(rows)
        return cls(len(rows), rows.min(axis=0), rows.max(axis=0), rows.mean(axis=0), squares)

    @property
    def peak(self) -> Array:
        return np.maximum(self.high, -self.low)

    def merged(self, other: "Channels") -> "Channels":
        rows = self.rows + other.rows
        return Channels(
            rows,
            np.minimum(self.low, other.low),
            np.maximum(self.high, other.high),
            (self.mean * self.rows + other.mean * other.rows) / rows,
            (self.mean_square * self.rows + other.mean_square * other.rows) / rows,
        )

    def snapped(self) -> "Channels":
        step = float(snap(self.peak.max())) * _FINEST_STEP or 1.0
        low, high, mean = (snap(x, step) for x in (self.low, self.high, self.mean))
        return Channels(self.rows, low, high, mean, snap(self.mean_square, step * step))


def snap(values: Array, step: float = 0) -> Array:
    """Drop the low bits, which depend on the CPU. So does the sign of what is smaller than `step`."""
    mantissas, exponents = np.frexp(values)
    rounded = np.ldexp(np.rint(mantissas * 2**_MANTISSA_BITS), exponents - _MANTISSA_BITS)
    return np.where(np.abs(rounded) < step, 0.0, rounded)
