"""Names an activation by running it, however it is spelt."""

import math
from collections.abc import Callable

import numpy as np
import onnx_ir as ir

from steps.fuse_transformer.description import Activation
from steps.fuse_transformer.recognise.flow import Flow, Mismatch, scalar, source
from steps.onnx.probe import Probe
from steps.onnx.values import Array

_ELEMENTWISE = {
    *("Add", "Clip", "Div", "Erf", "Exp", "FastGelu", "Gelu", "HardSigmoid", "HardSwish", "LeakyRelu", "Max"),
    *("Min", "Mul", "Neg", "Pow", "QuickGelu", "Relu", "Sigmoid", "Softplus", "Sub", "Tanh"),
}
_FUNCTIONS: dict[Activation, Callable[[Array], Array]] = {
    "gelu": lambda x: x / 2 * (1 + np.vectorize(math.erf)(x / math.sqrt(2))),
    "gelu_tanh": lambda x: x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))),
    "relu": lambda x: np.maximum(x, 0),
    "silu": lambda x: x / 2 * (1 + np.tanh(x / 2)),
}
# The far points show a clipped function for what it is.
_POINTS = np.concatenate([np.linspace(-8, 8, 257), [-1e4, -100, -20, 20, 100, 1e4]])


def read_activation(flow: Flow, output: ir.Value) -> tuple[ir.Value, Activation]:
    """The input and the name of the elementwise function that computes `output`."""
    output = source(output)
    inputs = _inputs(flow, output)
    if output in inputs or len(inputs) != 1:
        raise Mismatch(output, "expected an activation of one linear layer's output")
    (given,) = inputs
    measured = Probe(flow.model, [output], given=[given])({given: _POINTS.astype(np.float32)})[output]
    for name, function in _FUNCTIONS.items():
        if np.allclose(measured.reshape(-1), function(_POINTS), rtol=1e-5, atol=1e-5):
            return given, name
    raise Mismatch(output, f"the activation is none of {', '.join(_FUNCTIONS)}")


def _inputs(flow: Flow, value: ir.Value) -> set[ir.Value]:
    """The tensors that `value` is computed from, by elementwise operators and scalar constants alone."""
    node = value.producer()
    if node is None or node.op_type not in _ELEMENTWISE:
        return {value}
    tensors = [operand for operand in node.inputs if operand is not None and scalar(operand) is None]
    if not flow.hidden.issuperset(tensors):
        return {value}
    return {found for tensor in tensors for found in _inputs(flow, tensor)}
