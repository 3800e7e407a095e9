"""An encoder as plain data: what recognition finds, and what each layout is written from."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
import onnx_ir as ir

from steps.onnx.values import Array

Activation = Literal["gelu", "gelu_tanh", "relu", "silu"]

LOWEST_BIAS = np.float32(-1e30)
"""Swallows any score, but is finite: a row with no key to attend to gives no NaN."""


class Axis(NamedTuple):
    """An axis whose size is `factor * batch**batch_power * sequence**sequence_power`."""

    factor: int
    batch_power: int = 0
    sequence_power: int = 0


@dataclass(frozen=True, eq=False)
class Linear:
    weight: Array
    """[in, out]."""
    bias: Array

    def columns(self, start: int, count: int) -> "Linear":
        return Linear(self.weight[:, start : start + count], self.bias[start : start + count])


@dataclass(frozen=True, eq=False)
class Norm:
    scale: Array
    bias: Array
    epsilon: float


@dataclass(frozen=True, eq=False)
class Attention:
    query: Linear
    key: Linear
    value: Linear
    heads: int
    scale: float
    biases: tuple[ir.Value, ...]
    """What the graph adds to the scores, such as a position bias. Each broadcasts to [batch, heads, S, S]."""

    @property
    def width(self) -> int:
        """Less than the hidden size where heads were pruned."""
        return len(self.query.bias)

    @property
    def head_size(self) -> int:
        return self.width // self.heads


@dataclass(frozen=True, eq=False)
class Layer:
    """x = attention_norm(x + attention_out(attention(x))); ffn_norm(x + ffn_out(activation(ffn_in(x))))."""

    number: int
    input: ir.Value
    output: ir.Value
    attention: Attention
    attention_out: Linear
    attention_norm: Norm
    ffn_in: Linear
    activation: Activation
    ffn_out: Linear
    ffn_norm: Norm

    @property
    def hidden_size(self) -> int:
        return len(self.ffn_norm.scale)


@dataclass(frozen=True, eq=False)
class Lookup:
    table: ir.Value
    indices: ir.Value
    per_token: bool
    """Whether there is an index for each token, or one for each position that all rows share."""


@dataclass(frozen=True, eq=False)
class Embeddings:
    """projection(norm(the sum of the lookups + offset))."""

    lookups: list[Lookup]
    offset: Array | None
    norm: Norm
    projection: Linear | None


@dataclass(frozen=True, eq=False)
class Padding:
    """A position is padding where `input` holds `marker`. No real token attends to one."""

    input: ir.Value
    marker: int
    exact_first_token: bool
    """Whether a padded first position attends as a real one would, so that its value is reproduced too."""


@dataclass(frozen=True, eq=False)
class Encoder:
    """An unbroken run of layers."""

    layers: list[Layer]
    tokens: ir.Value
    """A graph input whose first two axes are the batch and the sequence."""
    embeddings: Embeddings | None
    """None if the first layer's input is computed in some other way, which then stays as it is."""
    padding: Padding | None
    """None if padding cannot be skipped. Any mask is then among the layers' biases."""
    outputs: dict[ir.Value, tuple[Axis, ...]]
    """The layers' outputs that the rest of the graph reads, and their shapes."""
    first_token_only: bool
    """Nothing reads the last layer's output beyond each row's first position."""


class Miss(NamedTuple):
    """A layer that could not be described."""

    number: int
    node: str
    reason: str

    def __str__(self) -> str:
        return f"layer {self.number}: the match stopped at {self.node}: {self.reason}"
