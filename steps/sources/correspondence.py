"""What must be known, besides its files, to run a source as the model that was made from it."""

from collections.abc import Callable
from typing import Literal

import numpy as np
from pydantic import Field

from engine import Json
from steps.artifacts import Record, TensorSpec
from steps.model.tensor import Tensors

Runner = Callable[[Tensors], Tensors]


class Correspondence(Record):
    """How a model's core corresponds to its source. Kept in `ModelInfo.reference`."""

    kind: Literal["encoder", "layer", "program", "onnx"]
    inputs: list[TensorSpec]
    """The source's inputs, in its order and under its names."""
    renamed: dict[str, str] = Field(default_factory=dict)
    """The core's name for an input or output of the source, where that differs."""
    outputs: list[str] | None = None
    """Those of the source's outputs that the core keeps, if not all."""
    plan: Json = Field(default_factory=dict)
    """What `plan_model` was asked for, for an encoder."""
    opsets: dict[str, int] = Field(default_factory=dict)
    """An ONNX file's."""


def as_core(source: Runner, reference: Correspondence) -> Runner:
    """Give a function that runs the source the core's inputs and outputs."""

    def core_name(name: str) -> str:
        return reference.renamed.get(name, name)

    def run(feeds: Tensors) -> Tensors:
        given = {
            spec.name: feeds[core_name(spec.name)]
            for spec in reference.inputs
            if core_name(spec.name) in feeds
        }
        results = source(_completed(given, reference.inputs))
        return {core_name(name): results[name] for name in reference.outputs or results}

    return run


def _completed(feeds: Tensors, inputs: list[TensorSpec]) -> Tensors:
    """All the source's inputs, in its order and types. Those that the core dropped as unused are zeros."""
    sizes = {
        axis: size
        for spec in inputs
        if spec.name in feeds
        for axis, size in zip(spec.shape, feeds[spec.name].shape, strict=False)
    }
    return {
        spec.name: np.asarray(feeds[spec.name], object if spec.dtype == "string" else spec.dtype)
        if spec.name in feeds
        else np.zeros(
            [axis if isinstance(axis, int) else sizes.get(axis, 32) for axis in spec.shape], spec.dtype
        )
        for spec in inputs
    }
