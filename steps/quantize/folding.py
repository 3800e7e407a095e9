"""Saves a pass over each layer's activations, in the packed layout."""

import onnx_ir as ir

from steps.onnx.builder import Builder
from steps.onnx.normalize import tidy
from steps.onnx.values import constant

# From attention's result back to the product that gives its values: each operator, and the input to follow.
# In the packed layout, every channel keeps its place along the way, and nothing else reads it.
_TO_THE_VALUES = (
    ("Reshape", 0),
    ("Gather", 0),
    ("Reshape", 0),
    ("FusedMatMul", 1),
    ("Gather", 0),
    ("Reshape", 0),
)
_SCALES, _BIAS = 3, 6


def fold_attention_smoothing(model: ir.Model) -> None:
    """Attention averages each channel of its values, so their product can apply the factors that follow."""
    builder = Builder(model)
    for node in list(model.graph):
        if node.op_type != "Mul":
            continue
        context, factors = node.inputs[0], constant(node.inputs[1])
        if context is None or factors is None or (product := _value_product(context)) is None:
            continue
        for index, name in ((_SCALES, "scales"), (_BIAS, "bias")):
            folded = constant(product.inputs[index]) * factors
            product.replace_input_with(index, builder.within(product.name or "").constant(name, folded))
        node.outputs[0].replace_all_uses_with(context)
    tidy(model)


def _value_product(value: ir.Value | None) -> ir.Node | None:
    """The int8 product, with its bias inside it, that attention takes its values from to compute `value`."""
    for op_type, index in _TO_THE_VALUES:
        node = value.producer() if value and len(value.uses()) == 1 else None
        if node is None or node.op_type != op_type:
            return None
        value = node.inputs[index]
    node = value.producer() if value else None
    return node if node and node.op_type == "MatMulIntegerToFloat" and len(node.inputs) > _BIAS else None
