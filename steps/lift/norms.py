"""Recognises layer normalisation, whole or spelt out."""

import contextlib

import numpy as np
import onnx_ir as ir

from steps.lift.flow import (
    Flow,
    Mismatch,
    argument,
    either_way,
    expect,
    made_by,
    scalar,
    source,
)
from steps.model.encoder import Norm
from steps.model.tensor import Array, Tensor
from steps.onnx.values import attribute, constant


def find_norms(flow: Flow) -> dict[ir.Value, ir.Value]:
    """The output of each layer normalisation, by its input."""
    outputs = {}
    for node in flow.model.graph:  # A match that takes in the scale and the bias comes later, and wins.
        if node.op_type in ("LayerNormalization", "Div", "Mul", "Add"):
            with contextlib.suppress(Mismatch):
                outputs[read_norm(flow, node.outputs[0])[0]] = node.outputs[0]
    return outputs


def read_norm(flow: Flow, output: ir.Value) -> tuple[ir.Value, Norm]:
    """The input and the parameters of the normalisation over the last axis that computes `output`."""
    output, bias = _per_channel(flow, output, "Add")
    output, scale = _per_channel(flow, output, "Mul")
    node = expect(output, "LayerNormalization", "Div", "Mul", role="a LayerNorm")
    value, own_scale, own_bias, epsilon = (
        _whole(flow, node) if node.op_type == "LayerNormalization" else _spelt_out(flow, node)
    )
    if any(vector is not None and vector.shape != own_scale.shape for vector in (scale, bias)):
        raise Mismatch(node, "its scale or bias has another width")
    if scale is not None:
        own_scale, own_bias = own_scale * scale, own_bias * scale
    return source(value), Norm(
        Tensor.of(own_scale), Tensor.of(own_bias if bias is None else own_bias + bias), epsilon
    )


def _per_channel(flow: Flow, output: ir.Value, op_type: str) -> tuple[ir.Value, Array | None]:
    if node := made_by(output, op_type):
        for value, operand in either_way(node):
            if (vector := flow.vector(operand, beside=value)) is not None:
                return value, vector
    return output, None


def _whole(flow: Flow, node: ir.Node) -> tuple[ir.Value, Array, Array, float]:
    value, *parameters = filter(None, node.inputs)
    vectors = [vector for p in parameters if (vector := flow.vector(p, beside=value)) is not None]
    if attribute(node, "axis", -1) not in (-1, len(flow.shape(value)) - 1) or len(vectors) < len(parameters):
        raise Mismatch(node, "expected a LayerNorm over the last axis, with constant parameters")
    scale, bias, *_ = *vectors, np.zeros_like(vectors[0])
    return value, scale, bias, attribute(node, "epsilon", 1e-5)


def _spelt_out(flow: Flow, node: ir.Node) -> tuple[ir.Value, Array, Array, float]:
    """(x - mean(x)) / sqrt(mean((x - mean(x)) ** 2) + epsilon)."""
    centred, deviation = either_way(node)[0]
    if node.op_type == "Mul":
        if made_by(centred, "Reciprocal"):
            centred, deviation = deviation, centred
        deviation = argument(expect(deviation, "Reciprocal", role="a LayerNorm"))
    centre = expect(centred, "Sub", role="a LayerNorm")
    value = argument(centre)
    guarded = expect(argument(expect(deviation, "Sqrt", role="a LayerNorm")), "Add", role="a LayerNorm")
    for variance, operand in either_way(guarded):
        if (epsilon := scalar(operand)) is None:
            continue
        square = expect(_averaged(flow, variance, like=value), "Pow", "Mul", role="a LayerNorm")
        base, other = either_way(square)[0]
        squares = scalar(other) == 2 if square.op_type == "Pow" else other is base
        mean_of = _averaged(flow, argument(centre, 1), like=value)
        if squares and source(base) is centre.outputs[0] and source(mean_of) is source(value):
            width = flow.shape(value)[-1]
            return value, np.ones(width, np.float32), np.zeros(width, np.float32), epsilon
    raise Mismatch(node, "expected a LayerNorm")


def _averaged(flow: Flow, mean: ir.Value, like: ir.Value) -> ir.Value:
    """The value whose mean over the last axis is `mean`."""
    node = expect(mean, "ReduceMean", role="a LayerNorm")
    axes = constant(node.inputs[1]) if len(node.inputs) > 1 else attribute(node, "axes")
    shape = flow.shape(like)
    last_axis = axes is not None and list(axes) in ([-1], [len(shape) - 1])
    if not last_axis or flow.shape(argument(node)) != shape or flow.shape(mean) != (*shape[:-1], 1):
        raise Mismatch(node, "expected a mean over the last axis")
    return argument(node)
