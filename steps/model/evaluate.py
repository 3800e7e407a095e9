"""What a description computes, in NumPy. No back end shares this arithmetic, so each can be held to it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from steps.model import encoder as e
from steps.model.functions import activate, layer_norm, rotate, softmax
from steps.model.roles import Pooling
from steps.model.rounded import rounded
from steps.model.tensor import Array, Tensor

Observer = Callable[[e.Linear, Array], None]
"""Is shown each linear layer's input, with a row for each vector that counts."""

_MASKED = -10000
_QUERIES_AT_ONCE = 256  # Bounds the scores' memory.


def evaluate(
    encoder: e.Encoder,
    feeds: Mapping[str, Array],
    dtype: type[np.floating] = np.float32,
    observe: Observer = lambda linear, rows: None,
) -> dict[str, Array]:
    """The outputs of an encoder that is described whole. Those at padded positions mean nothing."""
    assert encoder.padding
    assert isinstance(encoder.embeddings, e.Embeddings)
    run = _Run(
        feeds, feeds[encoder.tokens], feeds[encoder.padding.name] != encoder.padding.marker, dtype, observe
    )
    x = run.embed(encoder.embeddings)
    for block in encoder.blocks:
        x = run.block(x, block, only_first=encoder.first_token_only and block is encoder.blocks[-1])
    states = np.zeros((*run.real.shape, x.shape[1]), dtype)
    states[run.kept] = _normed(x, encoder.final_norm)
    outputs = {}
    for output in encoder.head:
        outputs[output.name] = states
        for stage in output.stages:
            outputs[output.name] = run.stage(outputs[output.name], stage)
    return outputs


@dataclass
class _Run:
    """One batch. Up to the head, its tokens are the rows of one matrix, without padding."""

    feeds: Mapping[str, Array]
    ids: Array
    real: Array
    dtype: type[np.floating]
    observe: Observer

    @cached_property
    def kept(self) -> Array:
        """Heads read the first position even where it is padding, and a row of padding is computed whole."""
        return self.real | (self.places == 0) | ~self.real.any(axis=1, keepdims=True)  # type: ignore[no-any-return]

    @cached_property
    def places(self) -> Array:
        return np.broadcast_to(np.arange(self.real.shape[1]), self.real.shape)

    def indices(self, indices: e.Indices) -> Array:
        match indices:
            case e.Given(name):
                every = self.feeds[name]
            case e.Places():
                every = self.places
            case e.Counted(ids, pad_id):
                counts = self.feeds[ids] != pad_id
                every = counts.cumsum(axis=1) * counts + pad_id
        return np.asarray(every[self.kept])

    def linear(self, x: Array, linear: e.Linear, counted: Array | slice = slice(None)) -> Array:
        self.observe(linear, x[counted])
        rows = x.reshape(-1, x.shape[-1]) @ linear.weight.array.astype(self.dtype, copy=False)
        if linear.bias:
            rows += linear.bias.array
        return rows.reshape(*x.shape[:-1], -1)

    def embed(self, embeddings: e.Embeddings) -> Array:
        terms = [each.table.array[self.indices(each.indices)] for each in embeddings.lookups]
        total = np.sum(terms, axis=0, dtype=self.dtype)
        x = _normed(total + embeddings.offset.array if embeddings.offset else total, embeddings.norm)
        return self.linear(x, embeddings.projection) if embeddings.projection else x

    def block(self, x: Array, block: e.Block, *, only_first: bool) -> Array:
        counted = self.places[self.kept] == 0 if only_first else slice(None)

        def attend(x: Array) -> Array:
            attention = block.attention
            query = self.linear(x, attention.query, counted)
            context = self.mix(
                query, self.linear(x, attention.key), self.linear(x, attention.value), attention
            )
            return _normed(self.linear(context, attention.out, counted), block.attention_result_norm)

        def feed_forward(x: Array) -> Array:
            feed = block.feed_forward
            inner = activate(self.linear(x, feed.gate or feed.up, counted), feed.activation)
            if feed.gate:
                inner *= self.linear(x, feed.up, counted)
            return _normed(self.linear(inner, feed.down, counted), block.feed_forward_result_norm)

        for branch, norm in ((attend, block.attention_norm), (feed_forward, block.feed_forward_norm)):
            x = x + branch(_normed(x, norm)) if block.pre_norm else _normed(x + branch(x), norm)
        return x

    def mix(self, query: Array, key: Array, value: Array, attention: e.Attention) -> Array:
        query, key, value = (
            x.reshape(len(x), -1, attention.head_size).swapaxes(0, 1) for x in (query, key, value)
        )
        query, key = _normed(query, attention.query_norm), _normed(key, attention.key_norm)
        if (readers := attention.heads // attention.key_heads) > 1:
            key, value = key.repeat(readers, axis=0), value.repeat(readers, axis=0)
        if rotary := attention.rotary:
            positions = self.indices(rotary.positions)
            if rotary.table:
                sines, cosines = np.hsplit(rotary.table.array[positions].astype(self.dtype), 2)
            else:
                angles = np.outer(positions.astype(np.float32), np.array(rotary.frequencies, np.float32))
                sines, cosines = np.sin(angles.astype(self.dtype)), np.cos(angles.astype(self.dtype))
            query, key = (rotate(x, cosines, sines) for x in (query, key))
        places, real, context = self.places[self.kept], self.real[self.kept], np.empty_like(value)
        for start, end in pairwise([0, *self.kept.sum(axis=1).cumsum()]):
            for first in range(start, end, _QUERIES_AT_ONCE):
                asking, reach = slice(first, min(first + _QUERIES_AT_ONCE, end)), attention.window
                keys = slice(start, end)
                if reach is not None:
                    keys = slice(max(start, first - reach), min(end, asking.stop + reach))
                distances = places[keys] - places[asking, None]
                scores = (query[:, asking] * attention.scale) @ key[:, keys].swapaxes(1, 2)
                for bias in attention.biases:
                    if isinstance(bias, e.KeyMask):
                        scores[..., self.feeds[bias.name][self.kept][keys] == 0] += _MASKED
                        continue
                    scores += _bias(bias, distances, query[:, asking], key[:, keys], attention.scale)
                if attention.causal:
                    scores[:, distances > 0] = -np.inf
                seen = real[keys] if reach is None else real[keys] & (np.abs(distances) <= reach)
                if not seen.all():
                    scores += np.where(seen, 0, _MASKED).astype(scores.dtype)
                context[:, asking] = softmax(scores) @ value[:, keys]
        return context.swapaxes(0, 1).reshape(len(places), -1)

    def stage(self, x: Array, stage: e.Stage) -> Array:
        match stage:
            case e.Linear():
                return self.linear(x, stage, self.real if x.ndim == 3 else slice(None))
            case e.Norm():
                return _normed(x, stage)
            case e.Pool(modes):
                return np.concatenate([self.pool(x, stage, mode) for mode in modes], axis=1)
            case e.Residual(linear, activation, shortcut):
                beside = self.stage(x, shortcut) if shortcut else x
                return np.asarray(activate(self.stage(x, linear), activation) + beside)
            case e.LogSigmoid():
                return -np.logaddexp(0, -x)
            case e.WordWeights(parts):
                return np.concatenate([self.word_weights(x, stage, part) for part in parts], axis=1)
            case e.Masked(counted):
                return np.where(self.counted(counted)[..., None], x, 0)
            case e.Mask(counted):
                return self.counted(counted)
            case e.Round(precision):
                return rounded(x, precision)
            case e.LastToken(pad_id):
                counts = self.real & (self.ids != pad_id)
                return np.asarray(x[np.arange(len(x)), (self.places * counts).max(axis=1)])
            case e.UnitLength():
                return np.asarray(x / np.maximum(np.linalg.norm(x, axis=-1, keepdims=True), 1e-12))
            case e.Truncate(width):
                return x[..., :width]
            case e.Channel(index):
                return x[..., index]
        assert isinstance(stage, str), "only a lifted encoder reshapes"
        return activate(x, stage)

    def counted(self, name: str | None) -> Array:
        return np.asarray(self.real & (self.feeds[name] != 0)) if name else self.real

    def word_weights(self, x: Array, stage: e.WordWeights, part: e.Linear) -> Array:
        weights = np.maximum(self.linear(x, part, self.real), 0) * self.real[..., None]
        for _ in range(stage.logarithms):
            weights = np.log1p(weights)
        return np.asarray(weights.max(axis=1) if stage.mode == "max" else weights.sum(axis=1))

    def pool(self, x: Array, pool: e.Pool, mode: Pooling) -> Array:
        real = self.counted(pool.counted)
        if mode == "cls":
            return x[np.arange(len(x)), real.argmax(axis=1)] if pool.first_is_counted else x[:, 0]
        if mode == "max":
            return np.asarray(np.where(real[..., None], x, -1e9).max(axis=1))
        shares = real.astype(self.dtype)
        if mode == "weightedmean":
            shares *= self.places + 1
        elif mode == "lasttoken":
            shares *= self.places == np.where(real, self.places, -1).max(axis=1, keepdims=True)
        total = np.maximum(shares.sum(axis=1, keepdims=True), 1)
        divisor = np.sqrt(total) if mode == "mean_sqrt_len_tokens" else total
        return np.asarray((x * shares[..., None]).sum(axis=1) / divisor)


def _bias(bias: e.Bias, distances: Array, query: Array, key: Array, scale: float) -> Array:
    """[heads, queries, keys]."""
    assert not isinstance(bias, e.Given), "only a lifted encoder is given a bias"
    if isinstance(bias, e.SlopeBias):
        return np.asarray(-np.array(bias.slopes)[:, None, None] * np.abs(distances), query.dtype)
    offsets = distances.clip(-bias.farthest, bias.farthest) + bias.farthest
    if isinstance(bias, e.DistanceBias):
        return np.asarray(bias.table.array[offsets].transpose(2, 0, 1))
    rows = np.array(bias.rows)[offsets]

    def meeting(x: Array, table: Tensor | None, rows: Array) -> Array:
        if table is None:
            return np.zeros((1, 1, 1), x.dtype)
        by_head = table.array.reshape(table.shape[0], len(x), -1).transpose(1, 2, 0)
        return np.take_along_axis(x @ by_head, rows[None], axis=2)

    terms = meeting(query, bias.keys, rows) + meeting(key, bias.queries, rows.T).swapaxes(1, 2)
    return np.asarray(scale * terms)


def _normed(x: Array, norm: e.Norm | None) -> Array:
    if norm is None:
        return x
    bias = norm.bias.array if norm.bias else None
    return layer_norm(x, norm.scale.array, bias, norm.epsilon, norm.centered)
