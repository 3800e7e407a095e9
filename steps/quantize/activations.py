"""Chooses how a linear layer's input becomes uint8. No scheme looks at more than one token at a time."""

from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from steps.common.graph.builder import Builder
from steps.common.graph.values import Array, constant
from steps.quantize.calibration.statistics import Channels, snap

_BOUNDED = {
    "LayerNormalization",
    "SkipLayerNormalization",
    "EmbedLayerNormalization",
    "MultiHeadAttention",
    "Softmax",
}
_MOVES = {"Flatten", "Gather", "Reshape", "Slice", "Squeeze", "Transpose", "Unsqueeze"}

# A fixed range clips what calibration did not show, so it needs many tokens and some room.
_ROWS_FOR_A_FIXED_RANGE = 512
_HEADROOM = 1.125
# A channel that was quiet in calibration may not always be, so it must not be amplified much.
_QUIET = 1 / 4
_NEGLIGIBLE = 1 / 256
_GELU_LOW = -0.18
_GELU_ZERO_POINT = 24
_REDUCE_TAKES_AN_INPUT = 18


@dataclass(frozen=True)
class FixedRange:
    """One calibrated scale: a single operator, for inputs that are bounded by how they are computed."""

    smoothing: Array
    step: np.float32
    zero_point: np.uint8

    def emit(self, b: Builder, x: ir.Value) -> tuple[ir.Value, ir.Value | None]:
        return b.op("QuantizeLinear", smoothed(b, x, self.smoothing), self.step, self.zero_point), None


@dataclass(frozen=True)
class PerToken:
    """Each token is divided by its own peak, so nothing is ever clipped."""

    smoothing: Array
    step: np.float32
    zero_point: np.uint8
    least_peak: np.float32
    signed: bool

    def emit(self, b: Builder, x: ir.Value) -> tuple[ir.Value, ir.Value | None]:
        """The levels, and the peaks that the product must be multiplied by."""
        x = smoothed(b, x, self.smoothing)
        sizes = b.op("Abs", x) if self.signed else x
        if b.opset >= _REDUCE_TAKES_AN_INPUT:
            peaks = b.op("ReduceMax", sizes, [-1])
        else:
            peaks = b.op("ReduceMax", sizes, axes=[-1])
        peaks = b.op("Max", peaks, self.least_peak)
        return b.op("QuantizeLinear", b.op("Div", x, peaks), self.step, self.zero_point), peaks


Scheme = FixedRange | PerToken


def choose_scheme(source: ir.Value, channels: Channels, matrix: Array, *, realistic: bool) -> Scheme:
    origin = _origin(source) if realistic and channels.rows >= _ROWS_FOR_A_FIXED_RANGE else None
    if origin in _BOUNDED:
        return _fixed_range(channels, outlier_smoothing(channels, matrix))

    smoothing = balance(channels, matrix)
    if channels.low.min() >= _GELU_LOW and channels.high.max() >= 1:
        # Gelu or relu. Its negative side is short and known, so nearly all levels can serve the positive one.
        smoothing = np.maximum(smoothing / np.median(smoothing), 1)
        levels = 255 - _GELU_ZERO_POINT
        least_peak = -_GELU_LOW * levels / _GELU_ZERO_POINT
        return PerToken(
            smoothing, np.float32(1 / levels), np.uint8(_GELU_ZERO_POINT), np.float32(least_peak), False
        )
    return PerToken(smoothing, np.float32(1 / 127), np.uint8(128), np.float32(1e-20), True)


def outlier_smoothing(channels: Channels, matrix: Array) -> Array:
    """SmoothQuant at strength 3/4. Square roots are exact on every CPU; powers are not."""
    peak, weight_peak = (
        _floored(channels.peak),
        _floored(np.abs(matrix).max(axis=1).astype(np.float64), _NEGLIGIBLE),
    )
    return np.sqrt(np.sqrt(peak * peak * peak / weight_peak))  # type: ignore[no-any-return]


def balance(channels: Channels, matrix: Array) -> Array:
    """Smoothing that shares the rounding error evenly between activations and weights."""
    size = np.sqrt(_floored(channels.peak) * np.sqrt(_floored(channels.mean_square)))
    weight_size = np.sqrt(
        _floored(snap(np.einsum("ij,ij->i", matrix, matrix, dtype=np.float64)), _NEGLIGIBLE**2)
    )
    return np.sqrt(size / weight_size)  # type: ignore[no-any-return]


def smoothed(b: Builder, x: ir.Value, smoothing: Array) -> ir.Value:
    """Divide each channel by the factor that its row of weights is multiplied by."""
    return b.op("Mul", x, (1 / smoothing).astype(np.float32))


def _fixed_range(channels: Channels, smoothing: Array) -> FixedRange:
    low, high = min((channels.low / smoothing).min(), 0), max((channels.high / smoothing).max(), 0)
    span = high - low or 1
    return FixedRange(smoothing, np.float32(span * _HEADROOM / 255), np.uint8(round(-low / span * 255)))


def _floored(sizes: Array, share: float = _QUIET) -> Array:
    """No less than `share` of the median."""
    active = sizes[sizes > 0]
    return np.maximum(sizes, np.median(active) * share if active.size else 1)


def _origin(value: ir.Value | None) -> str | None:
    """The operator that computed these numbers. For attention's weighted sum, that of its weights."""
    while value is not None and (node := value.producer()) is not None:
        if node.op_type in _MOVES:
            value = node.inputs[0]
        elif node.op_type in ("MatMul", "FusedMatMul") and constant(node.inputs[1]) is None:
            return "Softmax" if _origin(node.inputs[0]) == "Softmax" else None
        else:
            return node.op_type if value.index() == 0 else None
    return None
