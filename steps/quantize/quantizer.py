"""The default method: builds copies of a model with each group of weights at the precision asked for."""

from collections.abc import Callable, Mapping
from functools import cache, partial, reduce
from typing import Any

import numpy as np
import onnx_ir as ir

from engine import Context
from steps.artifacts import Precision
from steps.common.graph.builder import Builder
from steps.common.graph.normalize import tidy
from steps.quantize.activations import choose_scheme
from steps.quantize.calibration.samples import Samples
from steps.quantize.calibration.statistics import Channels, measure
from steps.quantize.int4 import emit_int4, round_to_int4
from steps.quantize.int8 import emit_int8, round_to_int8
from steps.quantize.smoothing import balanced_smoothing
from steps.quantize.tables import emit_table, round_table
from steps.quantize.weights import Group, Linear

Assignment = Mapping[Group, Precision]
Rewrite = Callable[[Builder, Any], None]


class Quantizer:
    def __init__(self, model: ir.Model, groups: list[Group], samples: Samples, context: Context) -> None:
        self.model = model
        self.samples = samples
        self._context = context
        inputs = {group: group[0].input for group in groups if isinstance(group[0], Linear)}
        measured = measure(model, inputs.values(), samples.batches, context)
        self._channels = {group: measured[value] for group, value in inputs.items() if value in measured}
        self.groups = [group for group in groups if group in self._channels or group not in inputs]
        """All but the linear layers that no calibration input reached."""
        self._rewrite = cache(self._plan)

    def build(self, assignment: Assignment) -> ir.Model:
        copy = self.model.clone()
        builder = Builder(copy)
        twins = dict(zip(self.model.graph, copy.graph, strict=True))
        for group, precision in assignment.items():
            if precision != "fp32":
                weights = [type(weight)(twins[weight.node], weight.value, weight.matrix) for weight in group]
                self._rewrite(group, precision)(builder, weights)
        tidy(copy)
        return copy

    def _plan(self, group: Group, precision: Precision) -> Rewrite:
        first = group[0]
        self._context.progress(f"rounding to {precision}", self.groups.index(group), len(self.groups))
        if not isinstance(first, Linear):
            return partial(emit_table, rounded=round_table(first.matrix))
        # Layers that share their weights (ALBERT) share their statistics, so that they still do afterwards.
        tied = (channels for other, channels in self._channels.items() if _values(other) == _values(group))
        channels = reduce(Channels.merged, tied)
        matrices = [weight.matrix for weight in group]
        joined = np.hstack(matrices) if len(group) > 1 else first.matrix
        if precision == "int4":
            smoothing = balanced_smoothing(channels, joined)
            nibbles = [round_to_int4(matrix, smoothing, channels) for matrix in matrices]
            return partial(emit_int4, smoothing=smoothing, matrices=nibbles)
        scheme = choose_scheme(first.input, channels, joined, realistic=self.samples.realistic)
        rounded = [round_to_int8(matrix, scheme.smoothing, channels) for matrix in matrices]
        return partial(emit_int8, scheme=scheme, matrices=rounded)


def _values(group: Group) -> list[ir.Value]:
    return [weight.value for weight in group]
