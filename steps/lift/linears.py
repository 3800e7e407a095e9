"""Recognises x @ weight + bias."""

import numpy as np
import onnx_ir as ir

from steps.lift.flow import Flow, Mismatch, argument, either_way, expect, made_by
from steps.model.encoder import Linear
from steps.model.tensor import Array, Tensor
from steps.onnx.values import attribute, constant


def read_linear(flow: Flow, output: ir.Value, id: str) -> tuple[ir.Value, Linear]:
    """The input and the parameters of the linear layer that computes `output`."""
    added = None
    if add := made_by(output, "Add"):
        for product, operand in either_way(add):
            if (vector := flow.vector(operand, beside=product)) is not None:
                output, added = product, vector
    node = expect(output, "MatMul", "Gemm", role="a linear layer")
    weight = constant(node.inputs[1])
    if weight is None or weight.ndim != 2 or attribute(node, "transA"):
        raise Mismatch(node, "expected a product with a constant matrix")
    if weight.dtype != np.float32:
        raise Mismatch(node, f"its weight is {weight.dtype}, not float32")
    weight = weight.T if attribute(node, "transB") else weight
    if (alpha := attribute(node, "alpha", 1.0)) != 1:
        weight = weight * np.float32(alpha)

    bias: Array = np.zeros(weight.shape[1], np.float32)
    if len(node.inputs) > 2 and node.inputs[2] is not None:
        if (own := flow.vector(argument(node, 2), beside=node.outputs[0])) is None:
            raise Mismatch(node, "its bias is not a constant vector")
        bias = bias + own * np.float32(attribute(node, "beta", 1.0))
    if added is not None and added.shape != bias.shape:
        raise Mismatch(node, "its output is reshaped to another width before the bias is added")
    name = argument(node, 1).name or ""
    return argument(node), Linear(
        id, Tensor.of(weight, name), Tensor.of(bias if added is None else bias + added)
    )


def columns(linear: Linear, start: int, count: int) -> Linear:
    """One exporter's linear layer may compute the query, the key and the value."""
    assert linear.bias
    weight, bias = (each.array[..., start : start + count] for each in (linear.weight, linear.bias))
    return Linear(linear.id, Tensor.of(weight, f"{linear.weight.name}[{start}:]"), Tensor.of(bias))
