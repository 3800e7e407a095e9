"""The small Paddle computations that the encoder and its heads share."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import paddle
from paddle.nn import functional

Tensor = Any
Weights = Mapping[str, Tensor]


def _gelu_tanh(x: Tensor) -> Tensor:
    # Spelt out, since paddle2onnx converts Paddle's approximate gelu as the exact one.
    return 0.5 * x * (1 + paddle.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))


ACTIVATE: dict[str, Callable[[Tensor], Tensor]] = {
    "gelu": functional.gelu,
    "gelu_tanh": _gelu_tanh,
    "identity": lambda x: x,
    "relu": functional.relu,
    "silu": functional.silu,
    "tanh": paddle.tanh,
}


def linear(x: Tensor, weights: Weights, name: str) -> Tensor:
    product = paddle.matmul(x, weights[f"{name}.weight"])
    return paddle.add(product, weights[f"{name}.bias"]) if f"{name}.bias" in weights else product


def layer_norm(x: Tensor, weights: Weights, name: str, epsilon: float) -> Tensor:
    scale = weights[f"{name}.weight"]
    return functional.layer_norm(x, scale.shape[0], scale, weights[f"{name}.bias"], epsilon)
