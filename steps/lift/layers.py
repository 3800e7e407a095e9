"""Recognises post-LayerNorm encoder layers, each around one attention's Softmax."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import onnx_ir as ir

from steps.lift.activations import read_activation
from steps.lift.attention import (
    AttentionMatch,
    find_attentions,
    match_attention,
    measure_attention,
)
from steps.lift.flow import Flow, Mismatch, either_way, expect, label, readers, source
from steps.lift.linears import read_linear
from steps.lift.norms import find_norms, read_norm
from steps.model.encoder import Attention, Block, FeedForward
from steps.onnx.builder import Builder
from steps.onnx.values import operands, upstream


class Layer(NamedTuple):
    """A block, and where it is in the graph."""

    block: Block
    input: ir.Value
    output: ir.Value


class Miss(NamedTuple):
    """A layer that could not be described."""

    number: int
    node: str
    reason: str

    def __str__(self) -> str:
        return f"layer {self.number}: the match stopped at {self.node}: {self.reason}"


@dataclass
class _Match:
    """A layer whose attention has yet to be measured."""

    attention: AttentionMatch
    tokens: ir.Value
    complete: Callable[[Attention], Layer]


def read_layers(flow: Flow, builder: Builder) -> tuple[list[Layer], list[Miss]]:
    norms = find_norms(flow)
    matches, layers, misses = {}, [], []
    for number, softmax in enumerate(find_attentions(flow.model.graph)):
        try:
            matches[number] = _match(flow, softmax, norms, number)
        except Mismatch as mismatch:
            misses.append(Miss(number, mismatch.where, mismatch.reason))
    traces = flow.trace([value for match in matches.values() for value in match.attention.traced])
    for number, match in matches.items():
        try:
            attention = measure_attention(flow, match.attention, traces, match.tokens, builder)
            layers.append(match.complete(attention))
        except Mismatch as mismatch:
            misses.append(Miss(number, mismatch.where, mismatch.reason))
    return layers, sorted(misses)


def computed_from(start: ir.Value, end: ir.Value) -> list[ir.Node]:
    """The nodes that carry the content of `start` to `end`."""
    carried, nodes = {start}, []
    for node in upstream([end], stop=[start]):
        if node.op_type != "Shape" and carried.intersection(operands(node)):
            carried.update(node.outputs)
            nodes.append(node)
    return nodes


def _match(flow: Flow, softmax: ir.Node, norms: dict[ir.Value, ir.Value], number: int) -> _Match:
    middle = _next_norm(softmax.outputs[0], norms)
    summed, attention_norm = read_norm(flow, middle)
    layer_input, branch = _residual(flow, summed)
    attention = match_attention(flow, branch, layer_input, number)
    if attention.scores.softmax is not softmax:
        raise Mismatch(softmax, "no LayerNorm follows this attention")

    output = _next_norm(middle, norms)
    summed, ffn_norm = read_norm(flow, output)
    residual, branch = _residual(flow, summed)
    activated, down = read_linear(flow, branch, f"{number}.down")
    widened, activation = read_activation(flow, activated)
    ffn_input, up = read_linear(flow, widened, f"{number}.up")
    if residual is not middle or source(ffn_input) is not middle:
        raise Mismatch(summed, "expected the feed-forward block's result added to its own input")

    tokens = flow.token_input(layer_input)
    [hidden] = ffn_norm.scale.shape
    widths = [*attention_norm.scale.shape, attention.out.width, up.weight.shape[0], down.width]
    widths += [linear.weight.shape[0] for linear, _ in attention.projections]
    batch, sequence = flow.shape(tokens)[:2]
    sizes = {flow.size(layer_input), flow.size(output), batch * sequence * hidden}
    if set(widths) != {hidden} or up.width != down.weight.shape[0] or len(sizes) > 1:
        raise Mismatch(output, f'the layer does not keep one vector for each position in "{tokens.name}"')
    _check_closed(layer_input, output)

    def complete(measured: Attention) -> Layer:
        block = Block(number, measured, attention_norm, FeedForward(up, activation, down), ffn_norm)
        return Layer(block, layer_input, output)

    return _Match(attention, tokens, complete)


def _next_norm(start: ir.Value, norms: dict[ir.Value, ir.Value]) -> ir.Value:
    """The output of the nearest LayerNorm that `start` flows into."""
    pending, seen = deque([start]), set()
    while pending:
        value = pending.popleft()
        if value in norms:
            return norms[value]
        following = [output for node in readers(value) for output in node.outputs if output not in seen]
        seen.update(following)
        pending.extend(following)
    raise Mismatch(start, "no LayerNorm follows, as it does in a post-LayerNorm block")


def _residual(flow: Flow, summed: ir.Value) -> tuple[ir.Value, ir.Value]:
    """The two sides of a residual connection: a block's input, and its result."""
    add = expect(summed, "Add", role="a residual connection before the LayerNorm")
    sides = either_way(add)[0]
    if len({flow.shape(side) for side in sides}) > 1:
        raise Mismatch(add, "expected a residual connection of two tensors of one shape")
    position = {side: flow.order[node] if (node := source(side).producer()) else -1 for side in sides}
    earlier, later = sorted(sides, key=position.__getitem__)
    return source(earlier), later


def _check_closed(layer_input: ir.Value, output: ir.Value) -> None:
    """Fusing removes the tensors inside a layer, so nothing outside may read them."""
    nodes = computed_from(layer_input, output)
    for value in (value for node in nodes for value in node.outputs):
        if value is output or source(value) is layer_input:
            continue
        if value.is_graph_output():
            raise Mismatch(
                value, f'its result "{value.name}" is an output of the model, which fusing removes'
            )
        if outside := [node for node in readers(value) if node not in nodes]:
            raise Mismatch(value, f"its result is also read by {label(outside[0])}, outside the layer")
