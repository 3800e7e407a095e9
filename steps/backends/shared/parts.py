"""Small computations, in standard ONNX for any opset or in onnxruntime's own operators."""

import functools
import math
from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from steps.model.encoder import Activation, Norm, Rotary
from steps.onnx.builder import CONTRIB, Builder
from steps.onnx.grid import LOWEST_BIAS

MASKED = np.float32(-10000)
_HAS_LAYER_NORM = 17
_OPERATORS = {"identity": "Identity", "relu": "Relu", "sigmoid": "Sigmoid", "tanh": "Tanh"}


def total(b: Builder, terms: Sequence[ir.Value]) -> ir.Value:
    return functools.reduce(functools.partial(b.op, "Add"), terms)


def norm_weights(b: Builder, norm: Norm) -> tuple[ir.Value, ir.Value]:
    bias = norm.bias.array if norm.bias else np.zeros(norm.scale.shape, np.float32)
    return b.constant("scale", norm.scale.array), b.constant("bias", bias)


def norm(b: Builder, x: ir.Value, norm: Norm | None) -> ir.Value:
    if norm is None:
        return x
    if not norm.centered:  # onnxruntime makes one operator of these when it loads the model.
        scaled = b.op("Mul", _standardised(b, x, norm.epsilon), b.constant("scale", norm.scale.array))
        return b.op("Add", scaled, b.constant("bias", norm.bias.array)) if norm.bias else scaled
    scale, bias = norm_weights(b, norm)
    if b.opset >= _HAS_LAYER_NORM:
        return b.op("LayerNormalization", x, scale, bias, axis=-1, epsilon=norm.epsilon)
    centred = b.op("Sub", x, b.reduce("ReduceMean", x, -1))
    return b.op("Add", b.op("Mul", _standardised(b, centred, norm.epsilon), scale), bias)


def _standardised(b: Builder, x: ir.Value, epsilon: float) -> ir.Value:
    mean_square = b.reduce("ReduceMean", b.op("Pow", x, np.float32(2)), -1)
    return b.op("Div", x, b.op("Sqrt", b.op("Add", mean_square, np.float32(epsilon))))


def activation(b: Builder, x: ir.Value, name: Activation, *, fused: bool) -> ir.Value:
    if name == "silu":
        return b.op("Mul", x, b.op("Sigmoid", x))
    if name in _OPERATORS:
        return b.op(_OPERATORS[name], x)
    if fused:
        return b.op("Gelu" if name == "gelu" else "FastGelu", x, domain=CONTRIB)
    if name == "gelu":
        curve = b.op("Erf", b.op("Div", x, np.float32(math.sqrt(2))))
    else:
        cubic = b.op("Add", x, b.op("Mul", b.op("Pow", x, np.float32(3)), np.float32(0.044715)))
        curve = b.op("Tanh", b.op("Mul", cubic, np.float32(math.sqrt(2 / math.pi))))
    return b.op("Mul", b.op("Mul", x, b.op("Add", curve, np.float32(1))), np.float32(0.5))


def mask_bias(b: Builder, seen: ir.Value) -> ir.Value:
    """Added to scores, it hides the keys where `seen` is false."""
    return b.op("Where", seen, np.float32(0), MASKED)


def causal_bias(b: Builder, distances: ir.Value) -> ir.Value:
    """Hides the keys after the query, and deeper than padding, so that even padding sees none of them."""
    return b.op("Where", b.op("Less", distances, 1), np.float32(0), 2 * MASKED)


def turns(b: Builder, positions: ir.Value, rotary: Rotary) -> tuple[ir.Value, ir.Value]:
    """The cosines and sines for rotary positions, on a new last axis."""
    if rotary.table:
        sines, cosines = np.hsplit(rotary.table.array, 2)
        return (
            b.op("Gather", b.constant("cosines", cosines), positions),
            b.op("Gather", b.constant("sines", sines), positions),
        )
    column = b.unsqueeze(b.op("Cast", positions, to=ir.DataType.FLOAT), -1)
    angles = b.op("Mul", column, np.array(rotary.frequencies, np.float32))
    return b.op("Cos", angles), b.op("Sin", angles)


def key_bias(b: Builder, key_mask: ir.Value, real: ir.Value | None) -> ir.Value:
    """[batch, 1, 1, sequence]. A row that hides all its keys hides none, or padding would stand in."""
    seen = b.op("Cast", b.op("And", b.op("Cast", key_mask, to=ir.DataType.BOOL), real), to=ir.DataType.FLOAT)
    is_hidden = b.op("Less", seen, b.reduce("ReduceMax", seen, 1))
    return b.unsqueeze(b.op("Where", is_hidden, LOWEST_BIAS, np.float32(0)), 1, 2)
