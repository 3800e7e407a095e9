"""Rewrites the operators that hide a weight as a plain MatMul, which is all that the quantizers look for."""

import numpy as np
import onnx_ir as ir
from onnx_ir.passes.common import TopologicalSortPass

from steps.model.tensor import Array
from steps.onnx.builder import CONTRIB, Builder
from steps.onnx.values import attribute, constant, replace_value

WEIGHT_NAME = "weight_name"
"""In the `meta` of a node that replaced another: what that one's weight was called."""

_SPLIT_TAKES_AN_INPUT = 13


def expose_weights(model: ir.Model) -> None:
    builder = Builder(model)
    for node in list(model.graph):
        weight = constant(node.inputs[1]) if len(node.inputs) > 1 else None
        if weight is None or weight.ndim != 2 or weight.dtype != np.float32:
            continue
        if node.op_type in ("Gemm", "FusedMatMul"):
            _lower_gemm(builder.within(node.name or ""), node, weight)
        elif (node.domain, node.op_type) == (CONTRIB, "Attention"):
            _lower_attention(builder.within(node.name or ""), node, weight)
    TopologicalSortPass()(model)


def _lower_gemm(b: Builder, node: ir.Node, weight: Array) -> None:
    if any(attribute(node, name) for name in ("transA", "transBatchA", "transBatchB")):
        return
    weight = (weight.T if attribute(node, "transB") else weight) * np.float32(attribute(node, "alpha", 1))
    result = _product(b, node, weight)
    if (addend := _optional(node, 2)) is not None:
        beta = np.float32(attribute(node, "beta", 1))
        result = b.op("Add", result, addend if beta == 1 else b.op("Mul", addend, beta))
    replace_value(node.outputs[0], result)


def _lower_attention(b: Builder, node: ir.Node, weight: Array) -> None:
    bias, mask, past, attention_bias = (_optional(node, index) for index in range(2, 6))
    if past is not None or attribute(node, "do_rotary") or any(out.uses() for out in node.outputs[1:]):
        return
    projected = _product(b, node, weight)
    if bias is not None:
        projected = b.op("Add", projected, bias)
    widths = list(attribute(node, "qkv_hidden_sizes", [weight.shape[1] // 3] * 3))
    if b.opset >= _SPLIT_TAKES_AN_INPUT:
        split = b.ops("Split", projected, widths, axis=2, outputs=3)
    else:
        split = b.ops("Split", projected, split=widths, axis=2, outputs=3)
    shared = ("num_heads", "scale", "mask_filter_value", "unidirectional")
    settings = {name: attribute(node, name) for name in shared if name in node.attributes}
    context = b.op("MultiHeadAttention", *split, None, mask, attention_bias, domain=CONTRIB, **settings)
    replace_value(node.outputs[0], context)


def _product(b: Builder, node: ir.Node, weight: Array) -> ir.Value:
    """A MatMul that `exclude` patterns find as they would `node`."""
    original = node.inputs[1]
    assert original is not None
    product = b.op("MatMul", node.inputs[0], b.constant("weight", weight))
    matmul = product.producer()
    assert matmul is not None
    matmul.name, node.name = node.name, None
    matmul.meta[WEIGHT_NAME] = original.name
    return product


def _optional(node: ir.Node, index: int) -> ir.Value | None:
    return node.inputs[index] if index < len(node.inputs) else None
