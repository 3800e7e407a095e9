"""Activations, normalisation and softmax in NumPy, at the precision of their input."""

import math
from collections.abc import Callable

import numpy as np

from steps.model.encoder import Activation
from steps.model.tensor import Array

# Abramowitz and Stegun, formula 7.1.28: within 3e-7 of erf, as close as a float32 kernel.
_ERF_POLYNOMIAL = (0.0000430638, 0.0002765672, 0.0001520143, 0.0092705272, 0.0422820123, 0.0705230784)
_CACHED_BYTES = 2**17


def erf(x: Array) -> Array:
    size = np.abs(x)
    with np.errstate(over="ignore"):
        total = size * _ERF_POLYNOMIAL[0]
        for coefficient in _ERF_POLYNOMIAL[1:]:
            total += coefficient
            total *= size
        # (1 + total) ** 16 - 1, without adding the 1: float32 would lose a small total's digits to it.
        for _ in range(4):
            total *= total + 2
    return np.copysign(1 - 1 / (1 + total), x)


def _sigmoid(x: Array) -> Array:
    return np.exp(-np.logaddexp(0, -x))


_ACTIVATIONS: dict[Activation, Callable[[Array], Array]] = {
    "gelu": lambda x: (erf(x * math.sqrt(0.5)) + 1) * x * 0.5,
    "gelu_tanh": lambda x: (np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)) + 1) * x * 0.5,
    "identity": lambda x: x,
    "relu": lambda x: np.maximum(x, 0),
    "sigmoid": _sigmoid,
    "silu": lambda x: x * _sigmoid(x),
    "tanh": np.tanh,
}


def activate(x: Array, name: Activation) -> Array:
    """In pieces that fit the CPU's cache, which is several times as fast."""
    result = np.empty(x.shape, x.dtype)
    source, target, step = x.reshape(-1), result.reshape(-1), _CACHED_BYTES // x.itemsize
    for start in range(0, x.size, step):
        target[start : start + step] = _ACTIVATIONS[name](source[start : start + step])
    return result


def layer_norm(x: Array, scale: Array, bias: Array | None, epsilon: float, centered: bool = True) -> Array:
    x = np.asarray(x - x.mean(axis=-1, keepdims=True)) if centered else x.copy()
    x /= np.sqrt((x * x).mean(axis=-1, keepdims=True) + epsilon)
    x *= scale
    if bias is not None:
        x += bias
    return x


def exact_product(x: Array, weight: Array) -> Array:
    """x @ weight in float64, with the same bits on every CPU.

    Both are first rounded to whole steps, about as fine as float32's, so that no sum is ever rounded.
    """
    bits = (53 - len(weight).bit_length()) // 2

    def in_steps(matrix: Array, axis: int) -> tuple[Array, Array]:
        steps = np.ldexp(1.0, np.frexp(np.abs(matrix).max(axis=axis, keepdims=True))[1] - bits)
        return np.rint(matrix / steps), steps

    (rows, row_steps), (columns, column_steps) = in_steps(x, 1), in_steps(weight, 0)
    return np.asarray(rows @ columns * row_steps * column_steps)


def softmax(scores: Array) -> Array:
    shares: Array = scores - scores.max(axis=-1, keepdims=True)
    np.exp(shares, out=shares)
    shares /= shares.sum(axis=-1, keepdims=True)
    return shares


def rotate(x: Array, cosines: Array, sines: Array) -> Array:
    """With n angles, turn each of the first n channels with its twin among the next n."""
    half = cosines.shape[-1]
    first, second, rest = np.split(x, [half, 2 * half], axis=-1)
    return np.concatenate([first * cosines - second * sines, second * cosines + first * sines, rest], -1)
