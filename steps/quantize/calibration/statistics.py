"""What a linear layer's input looks like, channel by channel."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import reduce
from typing import Self

import numpy as np
import onnx_ir as ir

from engine import Context, StepError
from steps.onnx.values import Array
from steps.quantize.calibration.float64 import Float64Graph, side_by_side
from steps.quantize.weights import Linear
from steps.samples.calibration import Batch

# A grid of about 2%: the odds that two CPUs round one of a model's statistics apart are about 1e-7.
_MANTISSA_BITS = 6
_FINEST_STEP = 2.0**-16  # Of the tensor's peak.


@dataclass(frozen=True)
class Channels:
    """Statistics along a tensor's last axis, over the real tokens."""

    rows: int
    low: Array
    high: Array
    mean: Array
    mean_square: Array

    @classmethod
    def of(cls, rows: Array) -> Self:
        squares = np.einsum("ij,ij->j", rows, rows) / len(rows)
        return cls(len(rows), rows.min(axis=0), rows.max(axis=0), rows.mean(axis=0), squares)

    @property
    def peak(self) -> Array:
        return np.maximum(self.high, -self.low)

    def merged(self, other: "Channels") -> "Channels":
        rows = self.rows + other.rows
        return Channels(
            rows,
            np.minimum(self.low, other.low),
            np.maximum(self.high, other.high),
            (self.mean * self.rows + other.mean * other.rows) / rows,
            (self.mean_square * self.rows + other.mean_square * other.rows) / rows,
        )

    def snapped(self) -> "Channels":
        step = float(snap(self.peak.max())) * _FINEST_STEP or 1.0
        low, high, mean = (snap(x, step) for x in (self.low, self.high, self.mean))
        return Channels(self.rows, low, high, mean, snap(self.mean_square, step * step))


def snap(values: Array, step: float = 0) -> Array:
    """Drop the low bits, which depend on the CPU. So does the sign of what is smaller than `step`."""
    mantissas, exponents = np.frexp(values)
    rounded = np.ldexp(np.rint(mantissas * 2**_MANTISSA_BITS), exponents - _MANTISSA_BITS)
    return np.where(np.abs(rounded) < step, 0.0, rounded)


def measure(
    model: ir.Model, values: Iterable[ir.Value], batches: list[Batch], context: Context
) -> Mapping[ir.Value, Channels]:
    wanted = list(values)
    float32_operators: set[str] = set()

    def observe(batch: Batch) -> dict[ir.Value, Channels]:
        graph = Float64Graph(model, wanted)
        tensors = ((value, batch.real_rows(array)) for value, array in graph.run(batch.feeds))
        observed = {value: Channels.of(rows) for value, rows in tensors if rows.size}
        float32_operators.update(node.op_type for node in graph.float32_nodes)
        return observed

    seen: dict[ir.Value, Channels] = {}
    context.progress("calibrating", 0, len(batches))
    for done, observed in enumerate(side_by_side(observe, batches), start=1):
        context.progress("calibrating", done, len(batches))
        for value, channels in observed.items():
            if not np.isfinite(channels.peak).all():
                raise StepError(
                    f'"{value.name}" is NaN or infinite on the calibration inputs, before any quantizing',
                    hint="Check the model's weights, and the calibration data.",
                )
            seen[value] = seen[value].merged(channels) if value in seen else channels
    if operators := sorted(float32_operators):
        context.note(
            f"Calibration ran {', '.join(operators)} in float32, so other CPUs may build other bytes."
        )
    return {value: channels.snapped() for value, channels in seen.items()}


def measure_inputs(
    model: ir.Model, groups: list[tuple[Linear, ...]], batches: list[Batch], context: Context
) -> dict[tuple[Linear, ...], Channels]:
    """For each group that the batches reach.

    Layers that share their weights (ALBERT) share their statistics, so that they still do once smoothed.
    """
    measured = measure(model, (group[0].input for group in groups), batches, context)
    tied: dict[tuple[ir.Value, ...], list[tuple[Linear, ...]]] = {}
    for group in groups:
        if group[0].input in measured:
            tied.setdefault(tuple(linear.value for linear in group), []).append(group)
    shared: dict[tuple[Linear, ...], Channels] = {}
    for members in tied.values():
        channels = reduce(Channels.merged, (measured[group[0].input] for group in members))
        shared |= dict.fromkeys(members, channels)
    return shared
