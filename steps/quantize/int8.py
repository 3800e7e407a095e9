"""A linear layer as a product of uint8 activations and int8 weights."""

from dataclasses import dataclass

import numpy as np

from steps.onnx.builder import CONTRIB, Builder
from steps.onnx.values import Array
from steps.quantize.activations import Scheme
from steps.quantize.calibration.statistics import Channels
from steps.quantize.nodes import replace
from steps.quantize.weights import Linear

# Without VNNI, x86 adds two neighbouring products in 16 bits and saturates. 255 x 128 still fits.
_PAIR_LIMIT = 128


@dataclass(frozen=True)
class Int8Matrix:
    levels: Array
    scales: Array
    """One for each column."""
    correction: Array
    """What rounding took from the layer's mean output."""
    apart: Array
    """The rows that stay in float32. Their levels are 0."""


def round_to_int8(matrix: Array, smoothing: Array, channels: Channels, apart: Array) -> Int8Matrix:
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


def emit_int8(
    builder: Builder, linears: list[Linear], scheme: Scheme, matrices: list[Int8Matrix], apart: Array
) -> None:
    """Rewrite linear layers that share one input. The channels in `apart` are multiplied in float32."""
    first, x = builder.within(linears[0].name), linears[0].input
    levels, peaks = scheme.emit(first, x)
    outliers = first.op("Gather", x, apart, axis=-1) if len(apart) else None
    for linear, matrix in zip(linears, matrices, strict=True):
        b = builder.within(linear.name)
        bias, output = linear.bias()
        addend = b.constant("bias", bias + matrix.correction)
        if outliers is not None:
            addend = b.op("Add", b.op("MatMul", outliers, matrix.apart), addend)
        inputs = (levels, matrix.levels, scheme.step, matrix.scales, scheme.zero_point)
        if peaks is None and outliers is None:
            result = b.op("MatMulIntegerToFloat", *inputs, None, addend, domain=CONTRIB)
        else:
            product = b.op("MatMulIntegerToFloat", *inputs, domain=CONTRIB)
            result = b.op("Add", product if peaks is None else b.op("Mul", product, peaks), addend)
        replace(output, result)


def _column_peaks(matrix: Array) -> Array:
    return np.maximum(matrix.max(axis=0, initial=0), -matrix.min(axis=0, initial=0))  # type: ignore[no-any-return]
