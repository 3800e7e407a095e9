"""Chooses how a linear layer's input becomes uint8. No scheme looks at more than one token at a time."""

from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from steps.onnx.builder import Builder
from steps.onnx.values import Array, constant
from steps.quantize.calibration.statistics import Channels
from steps.quantize.smoothing import balanced_smoothing, outlier_smoothing, smoothed

_BOUNDED = {
    "LayerNormalization",
    "SkipLayerNormalization",
    "EmbedLayerNormalization",
    "MultiHeadAttention",
    "Softmax",
}
_RECTIFIERS = {"BiasGelu", "FastGelu", "Gelu", "Relu"}
_MOVES = {"Flatten", "Gather", "Reshape", "Slice", "Squeeze", "Transpose", "Unsqueeze"}

# A fixed range clips what calibration did not show, so it needs many tokens and some room.
_ROWS_FOR_A_FIXED_RANGE = 512
_HEADROOM = 1.125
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
        scaled = b.op("Mul", x, b.op("Reciprocal", peaks))  # Div takes twice as long.
        return b.op("QuantizeLinear", scaled, self.step, self.zero_point), peaks


Scheme = FixedRange | PerToken


def choose_scheme(source: ir.Value, channels: Channels, matrix: Array, *, realistic: bool) -> Scheme:
    origin = _origin(source)
    if origin in _BOUNDED and realistic and channels.rows >= _ROWS_FOR_A_FIXED_RANGE:
        return _fixed_range(channels, outlier_smoothing(channels, matrix))
    smoothing = balanced_smoothing(channels, matrix)
    if not _is_rectified(origin, channels):
        return PerToken(smoothing, np.float32(1 / 127), np.uint8(128), np.float32(1e-20), signed=True)
    # The negative side is short and known, so nearly all levels can serve the positive one. That holds
    # as long as no channel is amplified, and no token's peak is taken as less than `least_peak`.
    levels = 255 - _GELU_ZERO_POINT
    least_peak = np.float32(-_GELU_LOW * levels / _GELU_ZERO_POINT)
    smoothing = np.maximum(smoothing / np.median(smoothing), 1)
    return PerToken(smoothing, np.float32(1 / levels), np.uint8(_GELU_ZERO_POINT), least_peak, signed=False)


def _fixed_range(channels: Channels, smoothing: Array) -> FixedRange:
    low, high = min((channels.low / smoothing).min(), 0), max((channels.high / smoothing).max(), 0)
    span = high - low or 1
    return FixedRange(smoothing, np.float32(span * _HEADROOM / 255), np.uint8(round(-low / span * 255)))


def _is_rectified(origin: str | None, channels: Channels) -> bool:
    """Whether it comes from gelu or relu. A gelu that is spelt out ends in a Mul, and shows its minimum."""
    spelt_out = origin == "Mul" and _GELU_LOW <= channels.low.min() <= 0.9 * _GELU_LOW
    return bool((origin in _RECTIFIERS or spelt_out) and channels.high.max() >= 1)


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
