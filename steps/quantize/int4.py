"""A linear layer as MatMulNBits: 4-bit weights, with a scale and a zero point for each block of a column."""

from dataclasses import dataclass

import numpy as np

from steps.onnx.builder import CONTRIB, Builder
from steps.onnx.values import Array
from steps.quantize.calibration.statistics import Channels
from steps.quantize.nodes import replace
from steps.quantize.smoothing import smoothed
from steps.quantize.weights import Linear

_BLOCK = 32
_TOP_LEVEL = 15
# Clipping a block's extremes often costs less than the coarser steps that would reach them.
_RANGE_SHARES = (1.0, 0.95, 0.9, 0.85)
_INT8_ARITHMETIC = 4


@dataclass(frozen=True)
class Int4Matrix:
    """In MatMulNBits' layout: by column, then by block, two levels to a byte."""

    levels: Array
    scales: Array
    zero_points: Array
    correction: Array
    """What rounding took from the layer's mean output."""


def round_to_int4(matrix: Array, smoothing: Array, channels: Channels) -> Int4Matrix:
    """Each block gets the range with the least error, weighted by how much its input channels vary."""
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


def emit_int4(builder: Builder, linears: list[Linear], smoothing: Array, matrices: list[Int4Matrix]) -> None:
    """Rewrite linear layers that share one input."""
    x = smoothed(builder.within(linears[0].name), linears[0].input, smoothing)
    for linear, matrix in zip(linears, matrices, strict=True):
        b = builder.within(linear.name)
        bias, output = linear.bias()
        rows, columns = linear.matrix.shape
        product = b.op(
            "MatMulNBits",
            *(x, matrix.levels, matrix.scales, matrix.zero_points),
            domain=CONTRIB,
            K=rows,
            N=columns,
            bits=4,
            block_size=_BLOCK,
            accuracy_level=_INT8_ARITHMETIC,
        )
        replace(output, b.op("Add", product, bias + matrix.correction))


def _blocks(matrix: Array) -> Array:
    """`[blocks, block, columns]`, padded with zeros."""
    padded = np.pad(matrix.astype(np.float32, copy=False), ((0, -len(matrix) % _BLOCK), (0, 0)))
    return padded.reshape(-1, _BLOCK, matrix.shape[1])


def _nibbles(levels: Array) -> Array:
    even = np.pad(levels.astype(np.uint8), [*[(0, 0)] * (levels.ndim - 1), (0, levels.shape[-1] % 2)])
    return even[..., ::2] | even[..., 1::2] << 4
