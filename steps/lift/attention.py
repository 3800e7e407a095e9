"""Recognises self-attention.

The arithmetic is matched node by node. The reshapes and transposes between are not: each exporter has its
own, so they are run, and must move every element to where multi-head attention puts it.
"""

import math
from dataclasses import dataclass, field

import numpy as np
import onnx_ir as ir

from steps.lift.flow import (
    PRODUCTS,
    Flow,
    Mismatch,
    argument,
    either_way,
    expect,
    hidden_values,
    is_reshape,
    made_by,
    readers,
    scalar,
    source,
)
from steps.lift.linears import columns, read_linear
from steps.model.encoder import Attention, Linear
from steps.model.tensor import Array
from steps.onnx.builder import Builder
from steps.onnx.grid import LOWEST_BIAS
from steps.onnx.values import attribute

HIDES = -1000.0
"""A score lowered by this much gets no weight."""

_ROLES = ("query", "key", "value")

Factors = list[tuple[ir.Value, int]]
"""Scalars, each with its power: 1 to multiply, -1 to divide."""
Trace = dict[ir.Value, Array]


@dataclass
class Route:
    """How a tensor gets from `start` to `end`: rearranged, and scaled by `factors`."""

    start: ir.Value
    end: ir.Value
    factors: Factors


@dataclass
class Scores:
    softmax: ir.Node
    product: ir.Node
    factors: Factors = field(default_factory=list)
    masks: list[ir.Node] = field(default_factory=list)
    """The Add and Where nodes that bias the scores."""


@dataclass
class AttentionMatch:
    scores: Scores
    projections: list[tuple[Linear, Route]]
    """Query, key and value."""
    context: Route
    out: Linear

    @property
    def traced(self) -> list[ir.Value]:
        """The values that `measure_attention` needs."""
        routes = [self.context, *(route for _, route in self.projections)]
        factors = self.scores.factors + [factor for route in routes for factor in route.factors]
        return [*(value for value, _ in factors), *(end for r in routes for end in (r.start, r.end))]


def find_attentions(graph: ir.Graph) -> list[ir.Node]:
    """Each Softmax that lies between two products of hidden states, in order."""
    states = hidden_values(graph)

    def leads_to_product(node: ir.Node, backwards: bool, depth: int = 12) -> bool:
        hidden = [value for value in node.inputs if value is not None and value in states]
        if node.op_type in PRODUCTS or depth == 0:
            return node.op_type in PRODUCTS and len(hidden) > 1
        nearby = [value.producer() for value in hidden] if backwards else readers(node.outputs[0])
        return any(leads_to_product(other, backwards, depth - 1) for other in nearby if other)

    softmaxes = (node for node in graph if node.op_type == "Softmax")
    return [node for node in softmaxes if leads_to_product(node, True) and leads_to_product(node, False)]


def match_attention(flow: Flow, output: ir.Value, residual: ir.Value, number: int) -> AttentionMatch:
    """Follow the attention that computes `output` back to `residual`, its input."""
    output, out = read_linear(flow, output, f"{number}.out")
    context = _route(flow, output)
    mixing = expect(context.start, "MatMul", role="the product of the attention weights and the values")
    softmax = expect(_unguarded(argument(mixing)), "Softmax", role="the attention's Softmax")
    scores = _read_scores(flow, softmax)
    projections = []
    operands = argument(scores.product, 0), argument(scores.product, 1), argument(mixing, 1)
    for operand, role in zip(operands, _ROLES, strict=True):
        route = _route(flow, operand)
        read, linear = read_linear(flow, route.start, f"{number}.{role}")
        if source(read) is not residual:
            raise Mismatch(
                source(read),
                "attention reads this, but its result is added to another tensor, "
                "as in a pre-LayerNorm block or cross-attention",
            )
        projections.append((linear, route))
    return AttentionMatch(scores, projections, context, out)


def measure_attention(
    flow: Flow, match: AttentionMatch, traces: list[Trace], tokens: ir.Value, builder: Builder
) -> Attention:
    """Complete a match from the values that ran through it."""
    measured = [_measure(flow, match, trace, tokens, sample) for sample, trace in enumerate(traces)]
    if any(other != measured[0] for other in measured):
        raise Mismatch(match.scores.product, "the heads or the scale change with the input's shape")
    heads, scale, width, starts = measured[0]
    query, key, value = (
        columns(linear, start, width) for (linear, _), start in zip(match.projections, starts, strict=True)
    )
    biases = tuple(flow.given(_bias(flow, node, builder)) for node in match.scores.masks)
    return Attention(query, key, value, match.out, heads, scale, biases)


def _measure(
    flow: Flow, match: AttentionMatch, trace: Trace, tokens: ir.Value, sample: int
) -> tuple[int, float, int, list[int]]:
    """The heads, the scale, the width, and the first column of each projection."""
    batch, sequence = flow.shape(tokens, sample)[:2]
    product, softmax = match.scores.product, match.scores.softmax
    shape = flow.shape(product.outputs[0], sample)
    heads, remainder = divmod(math.prod(shape), batch * sequence * sequence)
    if remainder or shape[-2:] != (sequence, sequence):
        raise Mismatch(product, f'its scores are not one for each pair of positions in "{tokens.name}"')
    for mask in match.scores.masks:
        if flow.shape(mask.outputs[0], sample) != (batch, heads, sequence, sequence):
            raise Mismatch(mask, "expected scores of the shape [batch, heads, sequence, sequence]")
    weighed = flow.shape(softmax.outputs[0], sample)
    if attribute(softmax, "axis", -1) not in (-1, len(weighed) - 1) or weighed[-1] != sequence:
        raise Mismatch(softmax, "it does not run over the keys")

    context = trace[match.context.start]
    width = context.size // (batch * sequence)
    merged = context.reshape(batch, heads, sequence, -1).transpose(0, 2, 1, 3).reshape(-1, width)
    if not _holds(trace[match.context.end], merged, last_axes=1):
        raise Mismatch(match.context.end, "the heads are not put back side by side")

    scale, starts = _product(match.scores.factors, trace), []
    for (linear, route), role in zip(match.projections, _ROLES, strict=True):
        factor = 1.0 if role == "value" else _product(route.factors, trace)
        projected = trace[route.start].reshape(batch, sequence, -1)
        order = (0, 2, 3, 1) if role == "key" else (0, 2, 1, 3)
        for start in range(0, linear.width - width + 1, width):  # One linear may compute all three.
            split = projected[..., start : start + width].reshape(batch, sequence, heads, -1).transpose(order)
            if _holds(trace[route.end], split * factor, last_axes=2):
                break
        else:
            raise Mismatch(route.end, f"the {role} is not its linear layer's output, split into heads")
        starts.append(start)
        scale *= factor
    if not scale > 0:
        raise Mismatch(product, f"its scale is {scale:g}, not a positive number")
    return heads, scale, width, starts


def _holds(actual: Array, expected: Array, last_axes: int) -> bool:
    if actual.size != expected.size or actual.shape[-last_axes:] != expected.shape[-last_axes:]:
        return False
    return np.allclose(actual.reshape(expected.shape), expected, rtol=1e-5, atol=0)


def _product(factors: Factors, trace: Trace) -> float:
    return float(math.prod(float(trace[value].item()) ** power for value, power in factors))


def _route(flow: Flow, end: ir.Value) -> Route:
    route = Route(end, end, [])
    while node := route.start.producer():
        if is_reshape(node) or node.op_type in ("Transpose", "Split"):
            route.start = argument(node)
        elif scaled := _scaled(flow, node, route.factors):
            route.start = scaled
        else:
            break
    return route


def _scaled(flow: Flow, node: ir.Node, factors: Factors) -> ir.Value | None:
    """If `node` scales a tensor by a scalar: that tensor. The scalar joins `factors`."""
    if node.op_type in ("Mul", "Div"):
        for tensor, factor in either_way(node):
            if factor not in flow.hidden and flow.size(factor) == 1:
                factors.append((factor, 1 if node.op_type == "Mul" else -1))
                return tensor
    return None


def _unguarded(weights: ir.Value) -> ir.Value:
    """Look through Where(IsNaN(x), 0, x), which only acts on a row with no key to attend to."""
    guard = made_by(weights, "Where")
    test = guard and made_by(argument(guard), "IsNaN")
    if guard and test and argument(test) is argument(guard, 2) and scalar(guard.inputs[1]) == 0:
        return argument(guard, 2)
    return weights


def _read_scores(flow: Flow, softmax: ir.Node) -> Scores:
    value, factors, masks = argument(softmax), Factors(), []
    while node := made_by(value, "Add", "Where", "Mul", "Div"):
        hidden = [operand for operand in node.inputs if operand is not None and operand in flow.hidden]
        if len(hidden) != 1:
            raise Mismatch(node, "the scores get a second term that depends on the hidden states")
        if node.op_type in ("Add", "Where"):
            if factors:
                raise Mismatch(node, "the mask is applied before the scale")
            masks.append(node)
        elif not _scaled(flow, node, factors):
            raise Mismatch(node, "the scores are scaled by something other than one number")
        value = hidden[0]
    product = expect(value, "MatMul", role="the product of the queries and the keys")
    return Scores(softmax, product, factors, masks[::-1])


def _bias(flow: Flow, mask: ir.Node, builder: Builder) -> ir.Value:
    """What a masking node does to the scores, as a tensor to add to them."""
    if mask.op_type == "Add":
        return _unexpanded(next(bias for _, bias in either_way(mask) if bias not in flow.hidden))
    fills_where_true = argument(mask, 2) in flow.hidden
    fill = scalar(mask.inputs[1 if fills_where_true else 2])
    if fill is None or fill > 2 * HIDES:
        raise Mismatch(mask, "it replaces scores with something other than a large negative constant")
    choices = [LOWEST_BIAS, np.float32(0)][:: 1 if fills_where_true else -1]
    return builder.op("Where", _unexpanded(argument(mask)), *choices)


def _unexpanded(value: ir.Value) -> ir.Value:
    """Adding broadcasts anyway."""
    node = value.producer()
    return argument(node) if node and node.op_type == "Expand" else value
