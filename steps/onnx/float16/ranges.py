"""Measures how large each float32 tensor of a graph gets."""

import numpy as np
import onnx_ir as ir

from engine import StepError
from steps.model.tensor import Tensors
from steps.onnx.probe import Probe, ProbeError
from steps.onnx.values import constant, used_tensors


def measure_ranges(model: ir.Model, samples: list[Tensors]) -> dict[ir.Value, float]:
    """The largest magnitude of every float32 value that is read, weights included."""
    graph = model.graph
    ranges = {
        value: float(max(array.max(initial=0), -array.min(initial=0)))
        for value in graph.initializers.values()
        if (array := constant(value)) is not None and array.dtype == np.float32
    }
    feeds = [{value: sample[value.name or ""] for value in graph.inputs} for sample in samples]
    smallest = min(feeds, key=lambda feed: sum(array.size for array in feed.values()))
    try:
        everything = Probe(model, [*graph.inputs, *used_tensors(graph)])(smallest)
        floats = [value for value, array in everything.items() if array.dtype == np.float32]
        del everything
        probe = Probe(model, floats, summary=["Abs", "ReduceMax"])
        for feed in feeds:
            for value, top in probe(feed).items():
                ranges[value] = float(np.maximum(ranges.get(value, 0), top.max(initial=0)))
    except ProbeError as error:
        raise StepError(
            f"float16 needs each tensor's range, but the model does not run on this CPU: {error}",
            hint="Turn off the fusions that write GPU-only operators, or stay in float32.",
        ) from None
    return ranges
