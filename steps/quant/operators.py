"""Float64 forms of the operators that onnxruntime has only in float32, or that read a large weight."""

from collections.abc import Callable
from typing import Any

import numpy as np
import onnx_ir as ir
from numpy.lib.stride_tricks import sliding_window_view

from steps.model.functions import activate, erf, layer_norm, rotate, softmax
from steps.model.tensor import Array
from steps.onnx.values import attribute

Results = list[Array] | None
"""None where a node uses a feature that is not written here."""


def compute(node: ir.Node, inputs: list[Array | None]) -> Results:
    operator = _OPERATORS.get(node.op_type)
    with np.errstate(all="ignore"):  # Whoever reads the results checks that they are finite.
        return operator(node, *inputs) if operator else None


def widened(array: Array) -> Array:
    return np.asarray(array, np.float64 if array.dtype == np.float32 else None)


def _padded(inputs: tuple[Any, ...], count: int) -> tuple[Any, ...]:
    """Trailing optional inputs may be left out."""
    return (inputs + (None,) * count)[:count]


def _gelu(node: ir.Node, x: Array, bias: Array | None = None) -> Results:
    is_tanh = node.op_type == "FastGelu" or attribute(node, "approximate") == "tanh"
    return [activate(x if bias is None else x + bias, "gelu_tanh" if is_tanh else "gelu")]


def _quick_gelu(node: ir.Node, x: Array) -> Results:
    return [x / (1 + np.exp(-attribute(node, "alpha", 1.702) * x))]


def _normalized(node: ir.Node, x: Array, gamma: Array, beta: Array | None) -> Array:
    return layer_norm(x, gamma, beta, attribute(node, "epsilon", 1e-12))


def _skip_layer_norm(
    node: ir.Node, x: Array, skip: Array, gamma: Array, beta: Array | None = None, bias: Array | None = None
) -> Results:
    return [_normalized(node, x + skip if bias is None else x + skip + bias, gamma, beta)]


def _embed_layer_norm(node: ir.Node, *inputs: Any) -> Results:
    ids, type_ids, words, positions, types, gamma, beta, mask, position_ids = _padded(inputs, 9)
    total = widened(words[ids]) + positions[np.arange(ids.shape[1]) if position_ids is None else position_ids]
    if types is not None:
        total += types[type_ids]
    lengths = np.zeros(len(ids)) if mask is None else (mask == 1).sum(axis=1)
    return [_normalized(node, total, gamma, beta), lengths.astype(np.int32), total]


def _attention(node: ir.Node, *inputs: Any) -> Results:
    query, key, value, bias, mask, attention_bias, past = _padded(inputs, 7)
    if (
        past is not None
        or attribute(node, "unidirectional")
        or any(np.ndim(x) != 3 for x in (query, key, value))
    ):
        return None
    if mask is not None and mask.shape == (len(query),):
        mask = np.arange(key.shape[1]) < mask[:, None]
    if mask is not None and mask.shape != key.shape[:2]:
        return None
    parts = [query, key, value]
    if bias is not None:
        parts = [
            x + b for x, b in zip(parts, np.split(bias, [query.shape[2], 2 * query.shape[2]]), strict=True)
        ]
    query, key, value = (
        x.reshape(*x.shape[:2], attribute(node, "num_heads"), -1).swapaxes(1, 2) for x in parts
    )
    scores = query @ key.swapaxes(2, 3) * (attribute(node, "scale") or query.shape[3] ** -0.5)
    if mask is not None:
        scores += np.where(mask > 0, 0, attribute(node, "mask_filter_value", -10000.0))[:, None, None]
    if attention_bias is not None:
        scores += attention_bias
    context = (softmax(scores) @ value).swapaxes(1, 2)
    return [context.reshape(*context.shape[:2], -1)]


def _rotary(node: ir.Node, x: Array, positions: Array, cosines: Array, sines: Array) -> Results:
    if x.ndim != 3 or positions.shape != x.shape[:2] or attribute(node, "interleaved"):
        return None
    turned = 2 * cosines.shape[1]
    heads = x.reshape(*positions.shape, attribute(node, "num_heads") or x.shape[2] // turned, -1).copy()
    heads[..., :turned] = rotate(
        heads[..., :turned], cosines[positions][:, :, None], sines[positions][:, :, None]
    )
    return [heads.reshape(x.shape)]


def _matmul(node: ir.Node, left: Array, right: Array) -> Results:
    if right.ndim != 2:
        return [widened(left) @ widened(right)]
    rows = widened(left).reshape(-1, left.shape[-1])
    return [(rows @ widened(right)).reshape(*left.shape[:-1], right.shape[1])]


def _conv(node: ir.Node, x: Array, kernel: Array, bias: Array | None = None) -> Results:
    if x.ndim != 4 or attribute(node, "auto_pad", "NOTSET") != "NOTSET":
        return None
    top, left, bottom, right = attribute(node, "pads", (0, 0, 0, 0))
    strides, dilations = attribute(node, "strides", (1, 1)), attribute(node, "dilations", (1, 1))
    spans = [(size - 1) * dilation + 1 for size, dilation in zip(kernel.shape[2:], dilations, strict=True)]
    windows = sliding_window_view(np.pad(x, ((0, 0), (0, 0), (top, bottom), (left, right))), spans, (2, 3))
    windows = windows[:, :, :: strides[0], :: strides[1], :: dilations[0], :: dilations[1]]
    groups = attribute(node, "group", 1)
    parts = zip(np.split(windows, groups, axis=1), np.split(widened(kernel), groups), strict=True)
    result = np.concatenate([np.tensordot(w, k, ((1, 4, 5), (1, 2, 3))) for w, k in parts], axis=-1)
    return [np.moveaxis(result if bias is None else result + bias, -1, 1)]


def _gather(node: ir.Node, data: Array, indices: Array) -> Results:
    return [np.asarray(np.take(data, indices, axis=attribute(node, "axis", 0)))]


def _quantize_linear(node: ir.Node, x: Array, scale: Array, zero: Array | None = None) -> Results:
    if zero is None or zero.dtype != np.uint8 or scale.ndim:
        return None
    return [np.clip(np.rint(x / scale) + zero, 0, 255).astype(np.uint8)]


def _integer_matmul(node: ir.Node, *inputs: Any) -> Results:
    levels, weights, scale, weight_scales, zero, weight_zero, bias = _padded(inputs, 7)
    if zero is None or weight_zero is not None:
        return None
    rows = levels.reshape(-1, levels.shape[-1]).astype(np.float64) - zero
    product = (rows @ weights.astype(np.float64)).reshape(*levels.shape[:-1], -1) * scale * weight_scales
    return [product if bias is None else product + bias]


def _four_bit_matmul(node: ir.Node, x: Array, levels: Array, scales: Array, *optional: Any) -> Results:
    """Leaves out that onnxruntime rounds the activations, which is slight beside 4-bit weights."""
    if attribute(node, "bits") != 4 or len(optional) != 1 or optional[0].dtype != np.uint8:
        return None
    columns, blocks = levels.shape[:2]
    zero_points = _unpacked(optional[0].reshape(columns, -1))[:, :blocks, None]
    matrix = (_unpacked(levels) - zero_points) * scales.reshape(columns, blocks, 1)
    return _matmul(node, x, matrix.reshape(columns, -1)[:, : x.shape[-1]].T)


def _unpacked(nibbles: Array) -> Array:
    return np.stack([nibbles & 15, nibbles >> 4], axis=-1).reshape(*nibbles.shape[:-1], -1).astype(np.int8)


_OPERATORS: dict[str, Callable[..., Results]] = {
    "BiasGelu": _gelu,
    "Conv": _conv,
    "EmbedLayerNormalization": _embed_layer_norm,
    "Erf": lambda node, x: [erf(x)],
    "FastGelu": _gelu,
    "Gather": _gather,
    "Gelu": _gelu,
    "GlobalAveragePool": lambda node, x: [x.mean(axis=tuple(range(2, x.ndim)), keepdims=True)],
    "MatMul": _matmul,
    "MatMulIntegerToFloat": _integer_matmul,
    "MatMulNBits": _four_bit_matmul,
    "MultiHeadAttention": _attention,
    "QuantizeLinear": _quantize_linear,
    "QuickGelu": _quick_gelu,
    "RotaryEmbedding": _rotary,
    "Cos": lambda node, x: [np.cos(x)],
    "SkipLayerNormalization": _skip_layer_norm,
}
