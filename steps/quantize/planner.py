"""The default method: makes the plan for any assignment of precisions to groups of weights."""

from collections.abc import Mapping
from functools import cache

import onnx_ir as ir

from engine import Context
from steps.artifacts import Precision
from steps.model.threads import side_by_side
from steps.quant.calibrate import by_group, measure_encoder, measure_graph
from steps.quant.choose import choose
from steps.quant.groups import Group
from steps.quant.plan import Choice, Int8Rows, QuantPlan
from steps.quantize.subject import Subject
from steps.samples.calibration import Samples

Assignment = Mapping[Group, Precision]


class Planner:
    def __init__(self, subject: Subject, groups: list[Group], samples: Samples, context: Context) -> None:
        self.subject = subject
        self.samples = samples
        linears = [group for group in groups if group.origin]
        if subject.description.is_whole:
            [encoder] = subject.description.encoders
            measured = measure_encoder(encoder, (group.first for group in linears), samples.batches, context)
        else:
            inputs = {group.first: x for group in linears if (x := subject.nodes[group.first].inputs[0])}
            measured = measure_graph(subject.float32.model, inputs, samples.batches, context)
        self._channels = by_group(linears, measured)
        self.groups = [group for group in groups if group in self._channels or not group.origin]
        """All but the linear layers that no calibration input reached."""
        self._choice = cache(self._choose)

    def build(self, assignment: Assignment) -> ir.Model:
        return self.subject.build(self.plan(assignment))

    def plan(self, assignment: Assignment) -> QuantPlan:
        lowered = [(group, precision) for group, precision in assignment.items() if precision != "fp32"]
        choices = side_by_side(lambda each: self._choice(*each), lowered)
        return {
            name: choice
            for (group, _), choice in zip(lowered, choices, strict=True)
            for name in group.weights
        }

    def _choose(self, group: Group, precision: Precision) -> Choice:
        if not group.origin:
            return Int8Rows()
        return choose(group, self._channels[group], precision, realistic=self.samples.realistic)
