"""Learns what marks padding, by running the part of the graph that biases the attention scores."""

import functools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import onnx_ir as ir

from steps.lift.attention import HIDES
from steps.lift.flow import Flow, scalar
from steps.lift.layers import Layer
from steps.lift.sampler import Sampler
from steps.model.encoder import Given, Padding
from steps.model.tensor import Array
from steps.onnx.probe import Probe, ProbeError
from steps.onnx.values import operands, upstream

_COMPARISONS = {"Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual"}
_SHORT = 9


def read_padding(
    flow: Flow, sampler: Sampler, layers: list[Layer], tokens: ir.Value
) -> tuple[Padding, set[ir.Value]] | None:
    """What hides keys from every real token in every layer, and the biases that do nothing else."""
    given = dict.fromkeys(layer.block.attention.biases for layer in layers)
    sums = [[flow.values[bias] for bias in terms if isinstance(bias, Given)] for terms in given]
    biases = list(dict.fromkeys(bias for terms in sums for bias in terms))
    if not all(sums):
        return None
    nodes = upstream(biases)
    read = {value for node in nodes if node.op_type != "Shape" for value in operands(node)}
    compared = [scalar(value) for node in nodes if node.op_type in _COMPARISONS for value in node.inputs]
    special = sorted({0, 1, *(int(n) for n in compared if n is not None and 0 <= n < 2**31)})
    markers = {
        value: [marker for marker in special if marker < sampler.limits[value]]
        for value in sampler.inputs
        if value in read and flow.size(value) == np.prod(flow.shape(tokens)[:2])
    }
    patterns = list(_patterns(sampler, tokens, sampler.longest(layers[0].input)))
    probe = Probe(flow.model, biases)
    # A mask is tried before ids, since a tokenizer's pad id need not be the graph's.
    for value in sorted(markers, key=sampler.limits.__getitem__):
        for marker in markers[value]:
            padding, masks = Padding(value.name or "", marker), set(biases)
            disturbed: set[ir.Value] = set()
            for real in patterns:
                try:
                    added = probe(sampler.padded(sampler.draw(real.shape, markers), padding, real))
                except ProbeError:
                    break
                first = real.any(axis=1, keepdims=True) & (np.arange(real.shape[1]) == 0)
                totals = [functools.reduce(np.add, (added[b].astype(float) for b in terms)) for terms in sums]
                if not all(_hides(total, real, real) for total in totals):
                    break
                masks = {bias for bias in masks if not _shifts(added[bias], real, real)}
                disturbed |= {bias for bias in masks if _shifts(added[bias], first, real)}
                if not all(_hides(total, first, real) for total in totals):
                    padding = replace(padding, exact_first_token=False)
            else:
                exact = padding.exact_first_token and not disturbed & masks
                return replace(padding, exact_first_token=exact), masks
    return None


def _patterns(sampler: Sampler, tokens: ir.Value, longest: int) -> Iterator[Array]:
    yield from sampler.patterns(tokens, min(_SHORT, longest))
    # A sliding window looks like a plain mask until the sequence outgrows it.
    yield next(sampler.patterns(tokens, longest))[: sampler.sizes(tokens, 1, longest)[0]]


def _hides(bias: Array, queries: Array, real: Array) -> bool:
    """Whether each of `queries` gives no weight to any padded key."""
    keys = real[:, None, None, :]
    best_real, best_padded = (np.where(chosen, bias, -np.inf).max(axis=-1) for chosen in (keys, ~keys))
    with np.errstate(invalid="ignore"):
        return bool(((best_padded - best_real <= HIDES) | ~queries[:, None, :]).all())


def _shifts(bias: Array, queries: Array, real: Array) -> bool:
    """Whether the bias changes any score between one of `queries` and a real key."""
    return bool(((bias != 0) & queries[:, None, :, None] & real[:, None, None, :]).any())
