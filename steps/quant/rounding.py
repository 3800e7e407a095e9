"""Rounds weights as a plan says, with only the arithmetic that is the same on every CPU."""

from dataclasses import dataclass

import numpy as np

from steps.model.tensor import Array
from steps.quant.plan import Int4, Int8

# Without VNNI, x86 adds two neighbouring products in 16 bits and saturates. 255 x 128 still fits.
_PAIR_LIMIT = 128
INT4_BLOCK = 32
_TOP_LEVEL = 15
# Clipping a block's extremes often costs less than the coarser steps that would reach them.
_RANGE_SHARES = (1.0, 0.95, 0.9, 0.85)
_COARSE = 1 / 3  # Of the median row's levels.
_MOST_EXACT = 1 / 32  # Of the rows.


@dataclass(frozen=True)
class Int8Matrix:
    levels: Array
    scales: Array
    """One for each column."""
    correction: Array
    """What rounding took from the layer's mean output."""
    apart: Array
    """The rows that stay in float32. Their levels are 0."""


def round_to_int8(matrix: Array, choice: Int8) -> Int8Matrix:
    smoothing, channels, apart = choice.smoothing, choice.channels, choice.apart
    exact = matrix * smoothing.astype(np.float32)[:, None]
    exact[apart] = 0
    pairs = exact[:-1:2] + exact[1::2]
    # Each of a pair may round up by a half, so their sum stays just under the limit.
    scales = np.maximum(_column_peaks(exact) / 127, _column_peaks(pairs) / np.float32(_PAIR_LIMIT - 0.01))
    scales[scales < np.finfo(np.float32).tiny] = 1
    exact /= scales
    levels = np.rint(exact)
    exact -= levels
    exact *= (channels.mean / smoothing).astype(np.float32)[:, None]
    # Adding whole rows keeps one order on every CPU, which a BLAS product would not.
    return Int8Matrix(levels.astype(np.int8), scales, exact.sum(axis=0) * scales, matrix[apart])


def _column_peaks(matrix: Array) -> Array:
    return np.maximum(matrix.max(axis=0, initial=0), -matrix.min(axis=0, initial=0))  # type: ignore[no-any-return]


@dataclass(frozen=True)
class Int4Matrix:
    """In MatMulNBits' layout: by column, then by block, two levels to a byte."""

    levels: Array
    scales: Array
    zero_points: Array
    correction: Array
    """What rounding took from the layer's mean output."""


def round_to_int4(matrix: Array, choice: Int4) -> Int4Matrix:
    """Each block gets the range with the least error, weighted by how much its input channels vary."""
    smoothing, channels = choice.smoothing, choice.channels
    exact = _blocks(matrix * smoothing.astype(np.float32)[:, None])
    mean = _blocks((channels.mean / smoothing)[:, None])
    variance = np.maximum(channels.mean_square - channels.mean * channels.mean, channels.mean_square / 16)
    importance = _blocks((variance / (smoothing * smoothing))[:, None])
    low, high = exact.min(axis=1, keepdims=True, initial=0), exact.max(axis=1, keepdims=True, initial=0)
    widest = np.where(high > low, (high - low) / _TOP_LEVEL, 1)
    zero_points = np.rint(-low / widest)

    def rounded(scales: Array) -> tuple[Array, Array]:
        levels = np.clip(np.rint(exact / scales), -zero_points, _TOP_LEVEL - zero_points)
        return levels + zero_points, exact - levels * scales

    errors = [(np.square(rounded(widest * share)[1]) * importance).sum(axis=1) for share in _RANGE_SHARES]
    scales = widest * np.array(_RANGE_SHARES, np.float32)[np.argmin(errors, axis=0)][:, None]
    levels, error = rounded(scales)
    return Int4Matrix(
        _nibbles(levels.transpose(2, 0, 1)),
        scales[:, 0].T.ravel(),
        _nibbles(zero_points[:, 0].T).ravel(),
        (error * mean).sum(axis=1).sum(axis=0),
    )


def _blocks(matrix: Array) -> Array:
    """`[blocks, block, columns]`, padded with zeros."""
    padded = np.pad(matrix.astype(np.float32, copy=False), ((0, -len(matrix) % INT4_BLOCK), (0, 0)))
    return padded.reshape(-1, INT4_BLOCK, matrix.shape[1])


def _nibbles(levels: Array) -> Array:
    even = np.pad(levels.astype(np.uint8), [*[(0, 0)] * (levels.ndim - 1), (0, levels.shape[-1] % 2)])
    return even[..., ::2] | even[..., 1::2] << 4


@dataclass(frozen=True)
class Int8Table:
    levels: Array
    scales: Array
    exact_rows: Array
    remainders: Array
    """What rounding took from each of those rows, in float32."""


def round_table(matrix: Array) -> Int8Table:
    peaks = np.maximum(matrix.max(axis=1, keepdims=True), -matrix.min(axis=1, keepdims=True))
    scales = np.maximum(peaks / np.float32(127), np.finfo(np.float32).tiny)
    exact = matrix / scales
    levels = np.rint(exact, out=exact).astype(np.int8)
    rows = _coarse_rows(levels)
    return Int8Table(levels, scales, rows, matrix[rows] - levels[rows] * scales[rows])


def _coarse_rows(levels: Array) -> Array:
    """Those in which a few huge values leave the rest hardly any levels. They are the commonest tokens'."""
    sizes = np.abs(levels).sum(axis=1, dtype=np.int64)
    coarse = np.flatnonzero((sizes > 0) & (sizes < np.median(sizes) * _COARSE))
    return np.sort(coarse[np.argsort(sizes[coarse], kind="stable")[: int(len(sizes) * _MOST_EXACT)]])
