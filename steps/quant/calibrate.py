"""Measures each linear layer's input, in float64, so that the result is the same on every CPU."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import reduce

import numpy as np
import onnx_ir as ir

from engine import Context, StepError
from steps.model.encoder import Encoder, Linear
from steps.model.evaluate import evaluate
from steps.model.tensor import Array
from steps.model.threads import side_by_side
from steps.quant.channels import Channels
from steps.quant.float64 import Float64Graph
from steps.quant.groups import Group
from steps.samples.calibration import Batch

Measured = dict[str, Channels]
"""By id. What no calibration input reached is absent."""


class _AllSeen(Exception):
    """Spares what follows the last input, which for a head over the vocabulary is a large product."""


def measure_encoder(encoder: Encoder, ids: Iterable[str], batches: list[Batch], context: Context) -> Measured:
    wanted = set(ids)

    def observe(batch: Batch) -> Measured:
        observed = {}

        def look(linear: Linear, rows: Array) -> None:
            if linear.id in wanted and rows.size:
                observed[linear.id] = Channels.of(rows)
            if len(observed) == len(wanted):
                raise _AllSeen

        try:
            with np.errstate(all="ignore"), suppress(_AllSeen):
                evaluate(encoder, batch.feeds, np.float64, look)
        except IndexError as error:
            raise StepError(
                f"the model cannot run on the calibration inputs: {error}",
                hint="Give `calibration` an .npz file with inputs that the model takes.",
                option="calibration",
            ) from None
        return observed

    return _merged(observe, batches, {}, context)


def measure_graph(
    model: ir.Model, values: Mapping[str, ir.Value], batches: list[Batch], context: Context
) -> Measured:
    """For a model that is not described whole: its `values`, by id."""
    float32_operators: set[str] = set()

    def observe(batch: Batch) -> Measured:
        graph = Float64Graph(model, values.values())
        tensors = ((value, batch.real_rows(array)) for value, array in graph.run(batch.feeds))
        observed = {value: Channels.of(rows) for value, rows in tensors if rows.size}
        float32_operators.update(node.op_type for node in graph.float32_nodes)
        return {name: observed[value] for name, value in values.items() if value in observed}

    measured = _merged(observe, batches, values, context)
    if operators := sorted(float32_operators):
        context.note(
            f"Calibration ran {', '.join(operators)} in float32, so other CPUs may build other bytes."
        )
    return measured


def by_group(groups: Sequence[Group], measured: Measured) -> dict[Group, Channels]:
    """Layers that share their weights (ALBERT) share their statistics, and so still do once smoothed."""
    tied: dict[tuple[str, ...], list[Group]] = {}
    for group in groups:
        if group.first in measured:
            tied.setdefault(tuple(tensor.name for tensor in group.weights.values()), []).append(group)
    shared: dict[Group, Channels] = {}
    for members in tied.values():
        shared |= dict.fromkeys(members, reduce(Channels.merged, (measured[each.first] for each in members)))
    return shared


def _merged(
    observe: Callable[[Batch], Measured],
    batches: list[Batch],
    values: Mapping[str, ir.Value],
    context: Context,
) -> Measured:
    seen: Measured = {}
    context.progress("calibrating", 0, len(batches))
    for done, observed in enumerate(side_by_side(observe, batches), start=1):
        context.progress("calibrating", done, len(batches))
        for name, channels in observed.items():
            if not np.isfinite(channels.peak).all():
                what = f'"{values[name].name}"' if name in values else f"the input of {name}"
                raise StepError(
                    f"{what} is NaN or infinite on the calibration inputs, before any quantizing",
                    hint="Check the model's weights, and the calibration data.",
                )
            seen[name] = seen[name].merged(channels) if name in seen else channels
    return {name: channels.snapped() for name, channels in seen.items()}
