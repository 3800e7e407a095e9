"""What every back end needs to write one encoder into a graph."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import onnx_ir as ir

from engine import StepError
from steps.backends.shared import parts
from steps.backends.shared.fusions import Fusions
from steps.backends.shared.products import Products
from steps.backends.shared.windows import Tiles, cut_tiles
from steps.model import encoder as e
from steps.onnx.builder import Builder
from steps.onnx.grid import LOWEST_BIAS, SEQUENCE, Grid
from steps.onnx.values import element_type

T = TypeVar("T")
Branch = Callable[[Builder, ir.Value], ir.Value]


def block_scope(number: int) -> str:
    return f"layer.{number}"


@dataclass
class Writer:
    builder: Builder
    values: Mapping[str, ir.Value]
    """The host's, by name."""
    encoder: e.Encoder
    products: Products
    for_quantizing: bool
    """Every weight must then have a product of its own, outside any fused operator."""
    fusions: Fusions
    note: Callable[[str], None]
    _made: dict[Any, Any] = field(default_factory=dict)

    def once(self, key: Any, make: Callable[[], T]) -> T:
        """For what several blocks share."""
        if key not in self._made:
            self._made[key] = make()
        return self._made[key]  # type: ignore[no-any-return]

    @cached_property
    def grid(self) -> Grid:
        return Grid(self.builder, self.values[self.encoder.tokens])

    @cached_property
    def wanted(self) -> set[int]:
        """The blocks whose results the head reads."""
        last = self.encoder.blocks[-1].number
        return {last if output.block is None else output.block for output in self.encoder.head}

    @cached_property
    def real(self) -> ir.Value | None:
        """[batch, sequence]: true for the tokens that are not padding."""
        if (padding := self.encoder.padding) is None:
            return None
        b, marks = self.builder.within("shape"), self.values[padding.name]
        return b.op(
            "Not", b.op("Equal", self.grid.arrange(marks), np.array(padding.marker, element_type(marks)))
        )

    def indices(self, indices: e.Indices) -> tuple[ir.Value, bool]:
        """Their value, and whether it has one for each token and not just for each place."""
        match indices:
            case e.Given(name, per_token):
                return self.values[name], per_token
            case e.Places():
                return self.grid.positions, False
        b = self.builder.within("positions")
        counts = b.op("Not", b.op("Equal", self.values[indices.ids], indices.pad_id))
        ones = b.op("Cast", counts, to=ir.DataType.INT64)
        return b.op("Add", b.op("Mul", b.op("CumSum", ones, 1), ones), indices.pad_id), True

    def table(self, lookup: e.Lookup) -> ir.Value:
        name = lookup.table.name
        shared = self.values.get(name)
        return (
            shared if shared and shared.is_initializer() else self.builder.constant(name, lookup.table.array)
        )

    def embed(
        self, b: Builder, embeddings: e.Embeddings, place: Callable[[ir.Value, bool], ir.Value]
    ) -> ir.Value:
        """`place` brings what `indices` gives into the back end's layout."""
        terms = [
            self.products.look_up(
                b.within(lookup.id),
                lookup.id,
                b.op("Gather", self.table(lookup), place(*self.indices(lookup.indices))),
            )
            for lookup in embeddings.lookups
        ]
        if embeddings.offset:
            terms.append(b.constant("offset", embeddings.offset.array))
        return self.project(b, parts.norm(b, parts.total(b, terms), embeddings.norm), embeddings)

    def project(self, b: Builder, x: ir.Value, embeddings: e.Embeddings) -> ir.Value:
        if embeddings.projection is None:
            return x
        return self.products.linear(b.within("projection"), x, embeddings.projection)

    def score_bias(self, attention: e.Attention) -> ir.Value | None:
        """What the tokens' places add to the scores, as [batch or 1, heads or 1, sequence, sequence]."""
        biases = tuple(bias for bias in attention.biases if not isinstance(bias, e.ContentBias))
        if not biases and not attention.causal:
            return None
        return self.once((biases, attention.causal), lambda: self._score_bias(biases, attention.causal))

    @cached_property
    def distances(self) -> ir.Value:
        """[sequence, sequence]: how far each key lies after each query."""
        b, places = self.builder.within("score_bias"), self.grid.positions
        return b.op("Sub", places, b.unsqueeze(places, 1))

    def offsets(self, farthest: int) -> ir.Value:
        """`distances`, as rows of a table that reaches that far each way."""
        b = self.builder.within("score_bias")
        return b.smaller(b.larger(b.op("Add", self.distances, farthest), 0), 2 * farthest)

    def tiles(self, attention: e.Attention) -> Tiles:
        window, real = attention.window, self.real
        assert window is not None
        if attention.biases or real is None:
            raise StepError("no back end writes a `window` beside `biases`, or without `padding`")
        b, causal = self.builder.within("tiles"), attention.causal
        return self.once(
            ("tiles", window, causal), lambda: cut_tiles(b, self.grid, real, window, causal=causal)
        )

    def residual(self, layer: Builder, name: str, x: ir.Value, branch: Branch, block: e.Block) -> ir.Value:
        """One half of a block, by the `name` attention or ffn."""
        b = layer.within(f"{name}_norm")
        norm = block.attention_norm if name == "attention" else block.feed_forward_norm
        result_norm = block.attention_result_norm if name == "attention" else block.feed_forward_result_norm
        result = branch(layer, parts.norm(b, x, norm) if block.pre_norm else x)
        total = b.op("Add", parts.norm(layer.within(f"{name}_result_norm"), result, result_norm), x)
        return total if block.pre_norm else parts.norm(b, total, norm)

    def inner(self, layer: Builder, x: ir.Value, feed: e.FeedForward, *, fused: bool) -> ir.Value:
        """The feed-forward branch, up to its last linear layer."""
        b, linear = layer.within("activation"), self.products.linear
        if feed.gate is None:
            return parts.activation(
                b, linear(layer.within("ffn_in"), x, feed.up), feed.activation, fused=fused
            )
        gate = parts.activation(
            b, linear(layer.within("ffn_gate"), x, feed.gate), feed.activation, fused=fused
        )
        return b.op("Mul", gate, linear(layer.within("ffn_in"), x, feed.up, feeds=feed.down))

    def feed_forward(self, layer: Builder, x: ir.Value, block: e.Block, *, fused: bool) -> ir.Value:
        """The second half of a block."""
        feed = block.feed_forward

        def branch(b: Builder, x: ir.Value) -> ir.Value:
            return self.products.linear(b.within("ffn_out"), self.inner(b, x, feed, fused=fused), feed.down)

        return self.residual(layer, "ffn", x, branch, block)

    def _score_bias(
        self, biases: tuple[e.DistanceBias | e.SlopeBias | e.Given, ...], causal: bool
    ) -> ir.Value:
        b = self.builder.within("score_bias")
        terms = [parts.causal_bias(b, self.distances)] if causal else []
        for bias in biases:
            if isinstance(bias, e.KeyMask):
                terms.append(parts.key_bias(b, self.values[bias.name], self.real))
            elif isinstance(bias, e.Given):
                terms.append(self.values[bias.name])
            elif isinstance(bias, e.SlopeBias):
                lengths = b.op("Abs", b.op("Cast", self.distances, to=ir.DataType.FLOAT))
                terms.append(b.op("Mul", lengths, -np.array(bias.slopes, np.float32).reshape(-1, 1, 1)))
            else:
                by_head = b.constant("bias_by_distance", bias.table.array.T)
                terms.append(b.op("Gather", by_head, self.offsets(bias.farthest), axis=1))
        finite = b.op("Max", parts.total(b, terms), LOWEST_BIAS)
        return b.op("Expand", finite, self.grid.shape_of([e.Axis(1), e.Axis(1), SEQUENCE, SEQUENCE]))
