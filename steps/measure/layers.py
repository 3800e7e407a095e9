"""How much each quantized layer moves a model's outputs, when it alone is quantized."""

from collections.abc import Callable

import numpy as np

from steps.artifacts import OnnxModel
from steps.backends.shared.fusions import Fusions
from steps.backends.shared.lower import lower
from steps.lift.hidden_weights import expose_weights
from steps.lift.recall import carried_description
from steps.model.tensor import Array
from steps.model.threads import side_by_side
from steps.onnx.carried import CARRIED, read_lowering
from steps.quant.float64 import Float64Graph
from steps.quant.plan import Choice, QuantPlan
from steps.quant.stored import read_plan
from steps.samples.batches import Batch

Loss = tuple[list[str], float]
"""The ids of layers that read one input, and `|with them quantized - fp32| / |fp32|` of the worst output."""


def layer_losses(model: OnnxModel, batch: Batch, progress: Callable[[int, int], None]) -> list[Loss]:
    """The largest first. Empty if the model does not carry its plan."""
    plan, lowering = read_plan(model.folder / CARRIED), read_lowering(model)
    if plan is None or lowering is None:
        return []
    description = carried_description(model, model.info.opsets["ai.onnx"])
    expose_weights(description.host)

    def outputs(part: QuantPlan) -> dict[str | None, Array]:
        graph = lower(description, lowering.backend, part, Fusions(**lowering.fusions)).model
        found = Float64Graph(graph, graph.graph.outputs).run(batch.feeds)
        return {value.name: batch.real_rows(array) for value, array in found if array.dtype == np.float64}

    expected = outputs({})

    def loss(ids: list[str]) -> float:
        found = outputs({name: plan[name] for name in ids})
        return max((_error(found[name], array) for name, array in expected.items()), default=0.0)

    groups: dict[Choice, list[str]] = {}
    for name, choice in plan.items():
        groups.setdefault(choice, []).append(name)
    losses: list[Loss] = []
    for ids, error in zip(groups.values(), side_by_side(loss, list(groups.values())), strict=True):
        losses.append((ids, error))
        progress(len(losses), len(groups))
    return sorted(losses, key=lambda each: -each[1])


def _error(found: Array, expected: Array) -> float:
    finite = np.isfinite(expected)  # Logits may be masked with minus infinity.
    return float(np.linalg.norm(found[finite] - expected[finite]) / (np.linalg.norm(expected[finite]) or 1))
