"""Brings the constants that stand for "minus infinity" and "almost zero" within float16's range."""

import numpy as np
import onnx_ir as ir

from steps.onnx.builder import Builder
from steps.onnx.values import constant

_MASK = np.float32(10000)
_TINIEST = np.float32(2.0**-24)
# The input that takes the scores, or a bias for them.
_SCORES = {"Softmax": 0, "Attention": 5, "MultiHeadAttention": 5}
_CARRY_MASKS = {
    *("Add", "Cast", "Clip", "Concat", "Expand", "Flatten", "Max", "Min", "Mul", "Reshape", "ScatterND"),
    *("Slice", "Squeeze", "Sub", "Tile", "Transpose", "Trilu", "Unsqueeze", "Where"),
}


def make_constants_safe(graph: ir.Graph, builder: Builder) -> set[ir.Value]:
    """Returns the guards against dividing by zero: small as they are, float16 now holds them."""
    for node in _mask_nodes(graph):
        for index, array in enumerate(map(constant, node.inputs)):
            if array is not None and array.dtype == np.float32 and np.abs(array).max(initial=0) > _MASK:
                node.replace_input_with(index, builder.constant("mask", np.clip(array, -_MASK, _MASK)))
        if node.op_type == "ConstantOfShape" and "value" in node.attributes:
            fill = node.attributes["value"].as_tensor().numpy()
            if fill.dtype == np.float32:
                node.attributes["value"] = ir.AttrTensor("value", ir.tensor(np.clip(fill, -_MASK, _MASK)))

    guards = set()
    for node in graph:
        for index, array in enumerate(map(constant, node.inputs)):
            is_number = array is not None and array.dtype == np.float32 and array.size == 1
            if (
                node.op_type in ("Add", "Clip", "Max")
                and is_number
                and array is not None
                and 0 < array < 1e-4
            ):
                guards.add(guard := builder.constant("epsilon", np.maximum(array, _TINIEST)))
                node.replace_input_with(index, guard)
    return guards


def _mask_nodes(graph: ir.Graph) -> list[ir.Node]:
    """The nodes that lead to a Softmax's input with no product between."""
    pending = [
        node.inputs[index] for node in graph if (index := _SCORES.get(node.op_type, 99)) < len(node.inputs)
    ]
    found: dict[ir.Node, None] = {}
    while pending:
        value = pending.pop()
        node = value.producer() if value else None
        if node and node not in found and node.op_type in (*_CARRY_MASKS, "ConstantOfShape"):
            found[node] = None
            pending.extend(node.inputs)
    return list(found)
