"""Learns which positions of an encoder's output the rest of the graph reads."""

import math

import numpy as np
import onnx_ir as ir

from steps.lift.flow import Flow, readers
from steps.lift.sampler import Sampler
from steps.model.encoder import Padding
from steps.model.tensor import Array
from steps.onnx.probe import Probe
from steps.onnx.values import attribute, constant, upstream, used_tensors


def is_per_token(flow: Flow, output: ir.Value, tokens: ir.Value) -> bool:
    """Whether an output starts with the batch and sequence axes, apart or flattened into one."""
    for sample in (0, 1):
        grid, shape = flow.shape(tokens, sample)[:2], flow.shape(output, sample)
        if shape[:2] != grid and shape[:1] != (math.prod(grid),):
            return False
    return True


def _meaningful(output: Array, real: Array, per_token: bool) -> Array:
    """The part of an output that padding must not change: real tokens, or rows that have any."""
    if per_token:
        return output.reshape(real.size, -1)[real.reshape(-1)]
    return output[real.any(axis=1)] if output.shape[:1] == real.shape[:1] else output


def result_that_reads_padding(
    flow: Flow, sampler: Sampler, states: list[ir.Value], padding: Padding
) -> ir.Value | None:
    """A result that changes with `states` at padded positions, such as a mean that ignores the mask.

    A row's first position does not count: it is computed even where it is padding. Masking is exact, so
    the smallest outputs are held to the same share of their size as the largest.
    """
    outputs, marks = list(flow.model.graph.outputs), sampler.named[padding.name]
    probe = Probe(flow.model, outputs + _pooled(flow, states, marks), given=states)
    random = np.random.default_rng(0)
    batch, sequence = flow.shape(marks)[:2]
    rows = np.concatenate(list(sampler.patterns(marks, sequence)))
    rows = rows[rows.any(axis=1)]
    for start in range(0, len(rows), batch):
        real = rows[np.arange(start, start + batch) % len(rows)]
        skipped = (~real & (np.arange(sequence) > 0)).reshape(-1, 1)
        sample = sampler.padded(flow.samples[0], padding, real)
        changed = dict(sample)
        for state in states:
            clean, noise = random.standard_normal((2, real.size, flow.size(state) // real.size), np.float32)
            sample[state] = clean.reshape(flow.shape(state))
            changed[state] = np.where(skipped, 4 * noise, clean).reshape(flow.shape(state))
        before, after = probe(sample), probe(changed)
        for output in before:
            per_token = is_per_token(flow, output, marks)
            first, second = (_meaningful(results[output], real, per_token) for results in (before, after))
            if first.shape != second.shape or not np.allclose(first, second, atol=0, equal_nan=True):
                return output
    return None


def _pooled(flow: Flow, states: list[ir.Value], tokens: ir.Value) -> list[ir.Value]:
    """The head's values that have lost the sequence axis. A label chosen from them may hide a change."""
    head = set(upstream(flow.model.graph.outputs, stop=states))
    return [
        value
        for value in used_tensors(flow.model.graph)
        if value.producer() in head and value in flow.hidden
        if any(flow.size(value, sample) % flow.shape(tokens, sample)[1] for sample in (0, 1))
    ]


def reads_first_token_only(flow: Flow, state: ir.Value, tokens: ir.Value) -> bool:
    if state.is_graph_output() or flow.shape(state)[:-1] != flow.shape(tokens)[:2]:
        return False
    return all(_takes_first_token(node) for node in readers(state))


def _takes_first_token(node: ir.Node) -> bool:
    arguments = [constant(value) for value in node.inputs[1:]]
    numbers = [array.reshape(-1).tolist() for array in arguments if array is not None]
    if len(numbers) < len(arguments):
        return False
    if node.op_type == "Gather":
        return attribute(node, "axis", 0) in (1, -2) and numbers == [[0]]
    if node.op_type != "Slice":
        return False
    starts, ends, *rest = numbers
    axes, steps = rest[0] if rest else range(len(starts)), rest[1] if len(rest) > 1 else [1] * len(starts)
    return any(cut in ((1, 0, 1, 1), (-2, 0, 1, 1)) for cut in zip(axes, starts, ends, steps, strict=True))
