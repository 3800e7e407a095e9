"""Names an activation by running it, however it is spelt."""

import numpy as np
import onnx_ir as ir

from steps.lift.flow import Flow, Mismatch, scalar, source
from steps.model.encoder import Activation
from steps.model.functions import activate
from steps.onnx.probe import Probe

_ELEMENTWISE = {
    *("Add", "Clip", "Div", "Erf", "Exp", "FastGelu", "Gelu", "HardSigmoid", "HardSwish", "LeakyRelu", "Max"),
    *("Min", "Mul", "Neg", "Pow", "QuickGelu", "Relu", "Sigmoid", "Softplus", "Sub", "Tanh"),
}
_NAMES: tuple[Activation, ...] = ("gelu", "gelu_tanh", "relu", "silu")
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
    for name in _NAMES:
        if np.allclose(measured.reshape(-1), activate(_POINTS, name), rtol=1e-5, atol=1e-5):
            return given, name
    raise Mismatch(output, f"the activation is none of {', '.join(_NAMES)}")


def _inputs(flow: Flow, value: ir.Value) -> set[ir.Value]:
    """The tensors that `value` is computed from, by elementwise operators and scalar constants alone."""
    node = value.producer()
    if node is None or node.op_type not in _ELEMENTWISE:
        return {value}
    tensors = [operand for operand in node.inputs if operand is not None and scalar(operand) is None]
    if not flow.hidden.issuperset(tensors):
        return {value}
    return {found for tensor in tensors for found in _inputs(flow, tensor)}
