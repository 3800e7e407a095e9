"""The default method: builds copies of a model with each group of weights at the precision asked for."""

from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import Any

import numpy as np
import onnx_ir as ir

from engine import Context
from steps.artifacts import Precision
from steps.onnx.builder import Builder
from steps.onnx.normalize import tidy
from steps.quantize.activations import choose_scheme
from steps.quantize.calibration.statistics import Channels, measure_inputs
from steps.quantize.int4 import emit_int4, round_to_int4
from steps.quantize.int8 import emit_int8, round_to_int8
from steps.quantize.outliers import set_apart
from steps.quantize.smoothing import balanced_smoothing
from steps.quantize.tables import emit_table, round_table
from steps.quantize.weights import Group, Linear, Weight, grouped
from steps.samples.calibration import Samples

Assignment = Mapping[Group, Precision]
Rewrite = Callable[[Builder, Any], None]


class Quantizer:
    def __init__(self, model: ir.Model, weights: list[Weight], samples: Samples, context: Context) -> None:
        self.model = model
        self.samples = samples
        self._context = context
        linears = grouped([weight for weight in weights if isinstance(weight, Linear)])
        self._channels: dict[Group, Channels] = {}
        self._channels |= measure_inputs(model, linears, samples.batches, context).items()
        self.groups = [group for group in grouped(weights) if group in self._channels or group not in linears]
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
        channels = self._channels[group]
        matrices = [weight.matrix for weight in group]
        joined = np.hstack(matrices) if len(group) > 1 else first.matrix
        if precision == "int4":
            smoothing = balanced_smoothing(channels, joined)
            nibbles = [round_to_int4(matrix, smoothing, channels) for matrix in matrices]
            return partial(emit_int4, smoothing=smoothing, matrices=nibbles)
        scheme = choose_scheme(first.input, channels, joined, realistic=self.samples.realistic)
        scheme, apart = set_apart(scheme, joined)
        rounded = [round_to_int8(matrix, scheme.smoothing, channels, apart) for matrix in matrices]
        return partial(emit_int8, scheme=scheme, matrices=rounded, apart=apart)
