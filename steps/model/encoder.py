"""The one description of an encoder. Families and `lift` write it; the evaluator and the back ends read it.

What differs between models is a field here, so nothing that reads it asks which family it has.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

from steps.model.roles import Pooling
from steps.model.tensor import Tensor

Activation = Literal["gelu", "gelu_tanh", "identity", "relu", "sigmoid", "silu", "tanh"]


@dataclass(frozen=True, eq=False)
class Linear:
    id: str
    """In a block, its number and its role: `3.down`. Exclusions, sensitivities and plans speak of these."""
    weight: Tensor
    """[in, out]."""
    bias: Tensor | None

    @property
    def width(self) -> int:
        return self.weight.shape[1]


@dataclass(frozen=True, eq=False)
class Norm:
    """Layer normalisation, or RMSNorm if it is not `centered`."""

    scale: Tensor
    bias: Tensor | None
    epsilon: float
    centered: bool = True


@dataclass(frozen=True)
class Given:
    """An input of the model, or a value that is computed by the graph that the encoder was lifted from."""

    name: str
    per_token: bool = True
    """For indices: whether there is one for each token, or one for each place that all rows share."""


@dataclass(frozen=True)
class KeyMask(Given):
    """As a bias: an input that is 0 for the real tokens that attend to others, but that none attends to."""


@dataclass(frozen=True)
class Places:
    """Each token's place in its row, from 0. Padding counts."""


@dataclass(frozen=True)
class Counted:
    """Counts the tokens of `ids` from `pad_id` + 1 on. A token that is `pad_id` gets that."""

    ids: str
    pad_id: int


Indices = Given | Places | Counted


@dataclass(frozen=True, eq=False)
class Lookup:
    id: str
    table: Tensor
    indices: Indices


@dataclass(frozen=True, eq=False)
class Embeddings:
    """projection(norm(the sum of the lookups + offset))."""

    lookups: tuple[Lookup, ...]
    norm: Norm | None
    offset: Tensor | None = None
    projection: Linear | None = None


@dataclass(frozen=True)
class Rotary:
    """Turns channels i and i + n of each head's query and key by the token's position * frequencies[i].

    There are n frequencies, and channels from 2n on stay. The angle is rounded to float32, as libraries do.
    """

    frequencies: tuple[float, ...]
    positions: Indices
    table: Tensor | None = None
    """[positions, 2n]: sines and then cosines to look up, in place of computing them."""


@dataclass(frozen=True)
class DistanceBias:
    """Adds to a score by how far the key lies after the query."""

    table: Tensor
    """[2 * farthest + 1, heads]. The first and the last row serve all greater distances too."""

    @property
    def farthest(self) -> int:
        return self.table.shape[0] // 2


@dataclass(frozen=True)
class SlopeBias:
    """Adds -slopes[head] * the distance between the query and the key."""

    slopes: tuple[float, ...]


@dataclass(frozen=True)
class ContentBias:
    """Adds scale * (query . keys[row, head] + key . queries[row, head]), with a row for each distance."""

    rows: tuple[int, ...]
    """By how far the key lies after the query, from -farthest on. The ends serve greater distances too."""
    keys: Tensor | None
    """[buckets, width]."""
    queries: Tensor | None
    """[buckets, width]."""

    @property
    def farthest(self) -> int:
        return len(self.rows) // 2


Bias = DistanceBias | SlopeBias | ContentBias | Given


@dataclass(frozen=True, eq=False)
class Attention:
    query: Linear
    key: Linear
    value: Linear
    out: Linear
    heads: int
    scale: float
    biases: tuple[Bias, ...] = ()
    """Added to the scores. What is given broadcasts to [batch, heads, sequence, sequence]."""
    rotary: Rotary | None = None
    window: int | None = None
    """A token attends only to those at most this many places away."""
    causal: bool = False
    """A token attends to none after it."""
    query_norm: Norm | None = None
    key_norm: Norm | None = None
    """Both are over each head, before the rotary."""

    @property
    def width(self) -> int:
        """Less than the hidden size where heads were pruned."""
        return self.query.width

    @property
    def head_size(self) -> int:
        return self.width // self.heads

    @property
    def key_heads(self) -> int:
        """Of keys, and of values. Query head h reads head h // (heads // key_heads) of them."""
        return self.key.width // self.head_size


@dataclass(frozen=True, eq=False)
class FeedForward:
    """down(activation(up(x))), or with a gate down(activation(gate(x)) * up(x))."""

    up: Linear
    activation: Activation
    down: Linear
    gate: Linear | None = None


@dataclass(frozen=True, eq=False)
class Block:
    """Each of its two branches gives norm(x + branch(x)), or with `pre_norm` x + branch(norm(x))."""

    number: int
    attention: Attention
    attention_norm: Norm | None
    feed_forward: FeedForward
    feed_forward_norm: Norm
    pre_norm: bool = False
    attention_result_norm: Norm | None = None
    feed_forward_result_norm: Norm | None = None
    """Both are on a branch's result, before x is added."""

    @property
    def hidden_size(self) -> int:
        return self.feed_forward.down.width

    @property
    def linears(self) -> list[Linear]:
        attention, feed = self.attention, self.feed_forward
        found = attention.query, attention.key, attention.value, attention.out, feed.gate, feed.up, feed.down
        return list(filter(None, found))


class Axis(NamedTuple):
    """An axis whose size is `factor * batch**batch_power * sequence**sequence_power`."""

    factor: int
    batch_power: int = 0
    sequence_power: int = 0


@dataclass(frozen=True)
class Pool:
    """One vector for each row, from its real tokens. Several modes are concatenated."""

    modes: tuple[Pooling, ...]
    counted: str | None = None
    """An input that is 0 for the real tokens to leave out too, such as a prompt's."""
    first_is_counted: bool = False
    """`cls` is then the first token that counts, and not the row's first."""


@dataclass(frozen=True, eq=False)
class Residual:
    """activation(linear(x)) + shortcut(x), or + x. Its layers are never quantized."""

    linear: Linear
    activation: Activation
    shortcut: Linear | None


@dataclass(frozen=True, eq=False)
class WordWeights:
    """For each row and word, the largest or the sum of log(1 + relu(logit)) over the real tokens.

    The logits of all tokens would take gigabytes, so each part of the vocabulary is pooled before the next.
    """

    parts: tuple[Linear, ...]
    mode: Literal["max", "sum"]
    logarithms: int
    """How many times log(1 + x) is taken."""


@dataclass(frozen=True)
class Masked:
    """Zeros for padding, and for the tokens where the input `counted` is 0."""

    counted: str


@dataclass(frozen=True)
class Mask:
    """In place of the vectors: true for the tokens that `Masked` keeps."""

    counted: str


@dataclass(frozen=True)
class Round:
    """To bytes, as `steps.model.rounded` says."""

    precision: Literal["int8", "binary"]


@dataclass(frozen=True)
class LastToken:
    """Each row's last real token that is not `pad_id`, or else its first position."""

    pad_id: int


@dataclass(frozen=True)
class UnitLength:
    pass


@dataclass(frozen=True)
class LogSigmoid:
    pass


@dataclass(frozen=True)
class Truncate:
    width: int


@dataclass(frozen=True)
class Channel:
    """One channel, without its axis."""

    index: int


@dataclass(frozen=True)
class Reshape:
    axes: tuple[Axis, ...]


Stage = (
    Linear
    | Norm
    | Activation
    | Pool
    | LastToken
    | Residual
    | WordWeights
    | Masked
    | Mask
    | UnitLength
    | LogSigmoid
    | Truncate
    | Round
    | Channel
    | Reshape
)
Stages = tuple[Stage, ...]
FIRST_TOKEN = Pool(("cls",))


@dataclass(frozen=True, eq=False)
class Output:
    """The token vectors, [batch, sequence, hidden], put through some stages."""

    name: str
    stages: Stages = ()
    block: int | None = None
    """The number of the block whose result it reads, if not the whole encoder's."""

    @property
    def dtype(self) -> str:
        last = self.stages[-1] if self.stages else None
        return "int8" if isinstance(last, Round) else "bool" if isinstance(last, Mask) else "float32"


@dataclass(frozen=True)
class Padding:
    """A position is padding where the input `name` holds `marker`. No real token attends to one."""

    name: str
    marker: int
    exact_first_token: bool = True
    """Whether a padded first position attends as a real one would, so that its value is reproduced too."""


@dataclass(frozen=True, eq=False)
class Encoder:
    tokens: str
    """An input whose first two axes are the batch and the sequence."""
    padding: Padding | None
    """None if padding cannot be skipped. Any mask is then among the blocks' biases."""
    embeddings: Embeddings | Given
    blocks: tuple[Block, ...]
    final_norm: Norm | None = None
    head: tuple[Output, ...] = ()
    first_token_only: bool = False
    """Nothing reads the last block's result beyond each row's first position."""

    @property
    def widest_window(self) -> int:
        """0 if there is none."""
        return max(block.attention.window or 0 for block in self.blocks)

    def shape_of(self, output: Output) -> list[int | str]:
        shape: list[int | str] = ["batch", "sequence"]
        width = self.blocks[-1].hidden_size
        for stage in output.stages:
            match stage:
                case Pool(modes):
                    shape, width = ["batch"], width * len(modes)
                case LastToken():
                    shape = ["batch"]
                case Linear() | Truncate():
                    width = stage.width
                case Residual(linear):
                    width = linear.width
                case Round("binary"):
                    width //= 8
                case WordWeights(parts):
                    shape, width = ["batch"], sum(part.width for part in parts)
                case Channel() | Mask():
                    return shape
        return [*shape, width]

    @property
    def weighted(self) -> Iterator[Lookup | Linear]:
        """All that holds a matrix, in the order in which it is used."""
        if isinstance(self.embeddings, Embeddings):
            yield from self.embeddings.lookups
            yield from filter(None, [self.embeddings.projection])
        for block in self.blocks:
            yield from block.linears
        stages = dict.fromkeys(stage for output in self.head for stage in output.stages)
        yield from (stage for stage in stages if isinstance(stage, Linear))
