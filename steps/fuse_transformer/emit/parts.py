"""The pieces that both layouts are built from."""

import functools
from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from steps.fuse_transformer.description import LOWEST_BIAS, Activation, Axis, Linear, Norm
from steps.fuse_transformer.grid import SEQUENCE, Grid
from steps.onnx.builder import CONTRIB, Builder


def side_by_side(*linears: Linear) -> Linear:
    weights, biases = [linear.weight for linear in linears], [linear.bias for linear in linears]
    return Linear(np.concatenate(weights, axis=1), np.concatenate(biases))


def product(builder: Builder, x: ir.Value, linear: Linear) -> ir.Value:
    """A linear layer without its bias."""
    return builder.op("MatMul", x, builder.constant("weight", linear.weight))


def linear(builder: Builder, x: ir.Value, linear: Linear) -> ir.Value:
    return builder.op("Add", product(builder, x, linear), builder.constant("bias", linear.bias))


def norm(builder: Builder, x: ir.Value, norm: Norm) -> ir.Value:
    scale, bias = builder.constant("scale", norm.scale), builder.constant("bias", norm.bias)
    return builder.op("LayerNormalization", x, scale, bias, axis=-1, epsilon=norm.epsilon)


def activation(builder: Builder, x: ir.Value, name: Activation) -> ir.Value:
    match name:
        case "gelu":
            return builder.op("Gelu", x, domain=CONTRIB)
        case "gelu_tanh":
            return builder.op("FastGelu", x, domain=CONTRIB)
        case "relu":
            return builder.op("Relu", x)
        case "silu":
            return builder.op("Mul", x, builder.op("Sigmoid", x))


def total(builder: Builder, terms: Sequence[ir.Value]) -> ir.Value:
    return functools.reduce(functools.partial(builder.op, "Add"), terms)


def score_bias(builder: Builder, grid: Grid, biases: Sequence[ir.Value]) -> ir.Value:
    """The sum of the graph's own biases, as [batch or 1, heads or 1, sequence, sequence]."""
    finite = builder.op("Max", total(builder, biases), LOWEST_BIAS)
    return builder.op("Expand", finite, grid.shape_of([Axis(1), Axis(1), SEQUENCE, SEQUENCE]))
