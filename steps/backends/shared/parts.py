"""Small computations, in standard ONNX for any opset or in onnxruntime's own operators."""

import functools
import math
from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from steps.model.encoder import Activation, Norm
from steps.onnx.builder import CONTRIB, Builder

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
    scale, bias = norm_weights(b, norm)
    if b.opset >= _HAS_LAYER_NORM:
        return b.op("LayerNormalization", x, scale, bias, axis=-1, epsilon=norm.epsilon)
    centred = b.op("Sub", x, b.reduce("ReduceMean", x, -1))
    variance = b.reduce("ReduceMean", b.op("Pow", centred, np.float32(2)), -1)
    deviation = b.op("Sqrt", b.op("Add", variance, np.float32(norm.epsilon)))
    return b.op("Add", b.op("Mul", b.op("Div", centred, deviation), scale), bias)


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


def turns(b: Builder, positions: ir.Value, frequencies: Sequence[float]) -> tuple[ir.Value, ir.Value]:
    """The cosines and sines for rotary positions, on a new last axis."""
    column = b.unsqueeze(b.op("Cast", positions, to=ir.DataType.FLOAT), -1)
    angles = b.op("Mul", column, np.array(frequencies, np.float32))
    return b.op("Cos", angles), b.op("Sin", angles)
