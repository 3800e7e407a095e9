"""Measures the sizes of outputs that a graph leaves open. Their roles and the task depend on them."""

from collections.abc import Callable

import onnx_ir as ir

from steps.artifacts import ModelInfo
from steps.model.tensor import Tensors
from steps.samples import generated_feeds

_SHAPES = ((2, 7), (3, 12))


def settle_shapes(
    graph: ir.Graph, info: ModelInfo, run: Callable[[Tensors], Tensors], note: Callable[[str], None]
) -> None:
    """For a model that takes tokens, declare each missing shape, and each last axis that does not vary."""
    unsettled = [
        value
        for value in graph.outputs
        if value.dtype
        and value.dtype.is_floating_point()
        and (value.shape is None or (len(value.shape) > 1 and value.shape.is_dynamic(-1)))
    ]
    if not unsettled:
        return
    trials = generated_feeds(info, _SHAPES)
    try:
        results = [run(feeds) for feeds in trials]
    except Exception:  # Whatever it is, validate will meet it too, and can report it.
        return
    ids = next(spec for spec in info.inputs if spec.role == "input_ids")
    token_sizes = zip(*(feeds[ids.name].shape for feeds in trials), strict=True)
    declared = next(value.shape for value in graph.inputs if value.name == ids.name) or ir.Shape([])
    followed = dict(zip(token_sizes, declared[:2], strict=False))
    for value in unsettled:
        name = value.name or ""
        seen = list(zip(*(result[name].shape for result in results), strict=False))
        shape = [
            followed.get(sizes, sizes[0] if len(set(sizes)) == 1 else f"{name}_{axis}")
            for axis, sizes in enumerate(seen)
        ]
        if value.shape is None:
            value.shape = ir.Shape(shape)
        elif len(shape) == len(value.shape) and seen[-1] not in followed and isinstance(shape[-1], int):
            value.shape = ir.Shape([*value.shape[:-1], shape[-1]])
        else:
            continue
        note(f"the graph leaves the shape of {name} open; running it showed {value.shape}")
