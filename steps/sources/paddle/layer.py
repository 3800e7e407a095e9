"""A description as a Paddle layer, for paddle2onnx. Its parameters are the stored arrays: none is random."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import paddle
from paddle.nn import functional

from engine import StepError
from steps.model import encoder as e
from steps.model.roles import Pooling
from steps.model.tensor import Tensor
from steps.sources.paddle.source_layer import SourceLayer

_MASKED = 10000.0
_ACTIVATE: dict[e.Activation, Callable[[Any], Any]] = {
    "gelu": functional.gelu,
    # Spelt out, since paddle2onnx converts Paddle's approximate gelu as the exact one.
    "gelu_tanh": lambda x: 0.5 * x * (1 + paddle.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x))),
    "identity": lambda x: x,
    "relu": functional.relu,
    "sigmoid": functional.sigmoid,
    "silu": functional.silu,
    "tanh": paddle.tanh,
}


def build_layer(encoder: e.Encoder, inputs: Sequence[str]) -> SourceLayer:
    _refuse_what_it_lacks(encoder)

    # No branch depends on a tensor's values, so Paddle may trace this and need not rewrite its source.
    @paddle.jit.not_to_static  # type: ignore[untyped-decorator]
    def run(layer: Any, tensors: tuple[Any, ...]) -> dict[str, Any]:
        weights = {name.replace("/", "."): parameter for name, parameter in layer.named_parameters()}
        return _Run(weights, dict(zip(inputs, tensors, strict=False)), encoder).outputs()

    class Layer(paddle.nn.Layer):  # type: ignore[misc]
        def forward(self, a: Any, b: Any = None, c: Any = None, d: Any = None, e: Any = None) -> Any:
            """Paddle cannot save a function of `*tensors`."""
            return run(self, (a, b, c, d, e))

    layer = Layer()
    for tensor in _tensors(encoder):
        parameter = paddle.base.framework.EagerParamBase(
            shape=tensor.shape, dtype="float32", name=tensor.name, trainable=False
        )
        parameter.get_tensor().set(np.ascontiguousarray(tensor.read()), paddle.CPUPlace())
        layer.add_parameter(tensor.name.replace(".", "/"), parameter)
    layer.eval()
    return SourceLayer(layer, None, dict)


def _refuse_what_it_lacks(encoder: e.Encoder) -> None:
    for block in encoder.blocks:
        fields = vars(encoder) | vars(block) | vars(block.attention) | vars(block.feed_forward)
        for name in ("final_norm", "pre_norm", "biases", "rotary", "window", "gate"):
            if fields[name] or (name == "window" and fields[name] is not None):
                raise StepError(f"a Paddle checkpoint with `{name}` cannot be exported through Paddle")


def _tensors(encoder: e.Encoder) -> list[Tensor]:
    assert isinstance(encoder.embeddings, e.Embeddings)
    norms = [norm for block in encoder.blocks for norm in (block.attention_norm, block.feed_forward_norm)]
    stages = [stage for output in encoder.head for stage in output.stages if isinstance(stage, e.Norm)]
    parts = [*encoder.weighted, encoder.embeddings.norm, *norms, *stages]
    return [value for part in parts for value in vars(part).values() if isinstance(value, Tensor)]


@dataclass
class _Run:
    weights: Mapping[str, Any]
    feeds: Mapping[str, Any]
    encoder: e.Encoder

    def outputs(self) -> dict[str, Any]:
        encoder, padding = self.encoder, self.encoder.padding
        assert padding
        assert isinstance(encoder.embeddings, e.Embeddings)
        mask = (self.feeds[padding.name] != padding.marker).astype("float32")
        x, bias = self.embed(encoder.embeddings), (mask.unsqueeze([1, 2]) - 1) * _MASKED
        for block in encoder.blocks:
            feed = block.feed_forward
            assert block.attention_norm
            x = self.norm(x + self.attend(x, block.attention, bias), block.attention_norm)
            inner = _ACTIVATE[feed.activation](self.linear(x, feed.up))
            x = self.norm(x + self.linear(inner, feed.down), block.feed_forward_norm)
        results: dict[e.Stages, Any] = {(): x}
        for stages in (
            output.stages[: end + 1] for output in encoder.head for end in range(len(output.stages))
        ):
            if stages not in results:
                results[stages] = self.stage(results[stages[:-1]], stages[-1], mask)
        return {output.name: results[output.stages] for output in encoder.head}

    def linear(self, x: Any, linear: e.Linear) -> Any:
        product = paddle.matmul(x, self.weights[linear.weight.name])
        return paddle.add(product, self.weights[linear.bias.name]) if linear.bias else product

    def norm(self, x: Any, norm: e.Norm) -> Any:
        scale, bias = self.weights[norm.scale.name], norm.bias and self.weights[norm.bias.name]
        return functional.layer_norm(x, norm.scale.shape[0], scale, bias, norm.epsilon)

    def embed(self, embeddings: e.Embeddings) -> Any:
        first, *rest = (
            functional.embedding(self.indices(each.indices), self.weights[each.table.name])
            for each in embeddings.lookups
        )
        assert embeddings.norm
        x = self.norm(sum(rest, first), embeddings.norm)
        return self.linear(x, embeddings.projection) if embeddings.projection else x

    def indices(self, indices: e.Indices) -> Any:
        if isinstance(indices, e.Given):
            return self.feeds[indices.name]
        if isinstance(indices, e.Places):
            return paddle.ones_like(self.feeds[self.encoder.tokens]).cumsum(axis=1) + paddle.full(
                [], -1, "int64"
            )
        counts = (self.feeds[indices.ids] != indices.pad_id).astype("int64")
        return counts.cumsum(axis=1) * counts + paddle.full([], indices.pad_id, "int64")

    def attend(self, x: Any, attention: e.Attention, bias: Any) -> Any:
        def split(linear: e.Linear, order: list[int]) -> Any:
            return (
                self.linear(x, linear).reshape([0, 0, attention.heads, attention.head_size]).transpose(order)
            )

        query = split(attention.query, [0, 2, 1, 3]) * attention.scale
        shares = functional.softmax(paddle.matmul(query, split(attention.key, [0, 2, 3, 1])) + bias, axis=-1)
        context = paddle.matmul(shares, split(attention.value, [0, 2, 1, 3]))
        return self.linear(context.transpose([0, 2, 1, 3]).reshape([0, 0, attention.width]), attention.out)

    def stage(self, x: Any, stage: e.Stage, mask: Any) -> Any:
        match stage:
            case e.Linear():
                return self.linear(x, stage)
            case e.Norm():
                return self.norm(x, stage)
            case e.Pool(modes):
                pooled = [_pool(x, mask, mode) for mode in modes]
                return pooled[0] if len(pooled) == 1 else paddle.concat(pooled, axis=1)
            case e.UnitLength():
                return x / (x * x).sum(axis=-1, keepdim=True).sqrt().clip(min=1e-12)
            case e.Truncate(width):
                return x[..., :width]
            case e.Channel(index):
                return x[..., index]
        assert isinstance(stage, str)
        return _ACTIVATE[stage](x)


def _pool(hidden: Any, mask: Any, mode: Pooling) -> Any:
    if mode == "cls":
        return hidden[:, 0]
    if mode == "max":
        real = mask.unsqueeze(2)
        return (hidden * real + (real - 1) * 1e9).max(axis=1)
    share = mask
    if mode == "weightedmean":
        share = mask * paddle.ones_like(mask).cumsum(axis=1)
    elif mode == "lasttoken":
        share = mask * (mask.cumsum(axis=1) == mask.sum(axis=1, keepdim=True)).astype("float32")
    total = share.sum(axis=1, keepdim=True).clip(min=1e-9)
    return (hidden * share.unsqueeze(2)).sum(axis=1) / (
        total.sqrt() if mode == "mean_sqrt_len_tokens" else total
    )
