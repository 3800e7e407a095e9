"""Runs the source that a model was made from, to have something true to compare the model with."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import Field

from engine import Json
from steps.artifacts import OnnxModel, Record, TensorSpec
from steps.onnx.session import Tensors, open_session, run_session
from steps.sources.paddle.runtime import temporary_home

Runner = Callable[[Tensors], Tensors]


class Reference(Record):
    """How a model's core corresponds to its source. Kept in `ModelInfo.reference`."""

    kind: Literal["encoder", "layer", "program", "onnx"]
    inputs: list[TensorSpec]
    """The source's inputs, in its order and under its names."""
    renamed: dict[str, str] = Field(default_factory=dict)
    """The core's name for an input or output of the source, where that differs."""
    outputs: list[str] | None = None
    """Those of the source's outputs that the core keeps, if not all."""
    plan: Json = Field(default_factory=dict)
    """An encoder's `ModelPlan`."""
    opsets: dict[str, int] = Field(default_factory=dict)
    """An ONNX file's."""


def open_reference(model: OnnxModel) -> Runner:
    """A function from the core's feeds to what the source answers, under the core's output names."""
    reference = Reference.model_validate(model.info.reference)
    return as_core(_open_source(model.source_folder, reference), reference)


def as_core(source: Runner, reference: Reference) -> Runner:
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


def open_onnx(path: Path, opsets: Mapping[str, int]) -> Any:
    return open_session(path, extensions="ai.onnx.contrib" in opsets)


@dataclass(frozen=True)
class SourceLayer:
    """A checkpoint's Paddle layer, with how to pass its inputs and name its results."""

    layer: Any
    keywords: list[str] | None
    name_results: Callable[[Any], Mapping[str, Any]]

    def arguments(self, tensors: Sequence[Any]) -> tuple[Sequence[Any], dict[str, Any]]:
        return ((), dict(zip(self.keywords, tensors, strict=True))) if self.keywords else (tensors, {})

    def run(self, feeds: Tensors) -> Tensors:
        import paddle

        positional, named = self.arguments([paddle.to_tensor(feed) for feed in feeds.values()])
        # A layer that is decorated with to_static traces itself.
        with paddle.no_grad(), temporary_home():
            results = self.name_results(self.layer(*positional, **named))
        return {name: tensor.numpy() for name, tensor in results.items() if paddle.is_tensor(tensor)}


def open_layer(folder: Path, reference: Reference, note: Callable[[str], None]) -> SourceLayer:
    if reference.kind == "layer":
        from steps.sources.paddle.user_layer import build_user_layer, keywords, named_outputs

        layer = build_user_layer(folder, note)
        return SourceLayer(layer, keywords(layer, [spec.name for spec in reference.inputs]), named_outputs)

    from steps.checkpoint.layer import build_layer
    from steps.checkpoint.plan import ModelPlan

    plan = ModelPlan.model_validate(reference.plan)
    names = [spec.name for spec in plan.outputs]
    return SourceLayer(
        build_layer(folder, plan), None, lambda results: dict(zip(names, results, strict=True))
    )


def _open_source(folder: Path, reference: Reference) -> Runner:
    if reference.kind == "onnx":
        return partial(run_session, open_onnx(folder / "model.onnx", reference.opsets))
    if reference.kind == "program":
        from steps.sources.paddle.programs.run import open_program

        return open_program(folder)
    return open_layer(folder, reference, note=lambda _: None).run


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
