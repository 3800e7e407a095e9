"""Gives the description that an ONNX artifact carries, as long as its graph is the one lowered from it."""

from collections.abc import Callable
from dataclasses import replace

import onnx_ir as ir

from steps.artifacts import OnnxModel
from steps.lift.encoders import lift
from steps.onnx.carried import CARRIED, Lowering, fingerprint, read_lowering
from steps.onnx.description import FUSED_OPSET, Description, whole
from steps.onnx.files import load
from steps.sources.correspondence import Correspondence
from steps.sources.encoder.plan import describe_source

_LABELS = ("doc_string", "domain", "model_version", "producer_name", "producer_version")


def recall(
    model: OnnxModel, core: ir.Model, note: Callable[[str], None], *, min_opset: int = 0
) -> tuple[Description, Lowering] | None:
    if (lowering := read_lowering(model)) is None:
        return None
    if lowering.fingerprint != fingerprint(core):
        note("The graph has changed since it was built from its description, so its layers are read from it.")
        return None
    description = carried_description(model, max(core.opset_imports[""], min_opset))
    for label in _LABELS:
        setattr(description.host, label, getattr(core, label))
    description.host.metadata_props.clear()
    description.host.metadata_props.update(core.metadata_props)
    types = [[value.dtype for value in each.graph.inputs] for each in (core, description.host)]
    return replace(description, int32_inputs=types[0] != types[1]), lowering


def carried_description(model: OnnxModel, opset: int) -> Description:
    """Of a model that has a `Lowering`, whether or not its graph is still the one lowered from it."""
    if (host := OnnxModel(model.folder / CARRIED).path).exists():
        return lift(load(host), lambda _: None).description
    return _of_checkpoint(model, opset)


def as_exported(model: OnnxModel) -> Description | None:
    """What export described, if the source is a checkpoint. The graph may have changed, so never lower it in
    the graph's place: it only tells the kind of model, and what its nodes were called."""
    return _of_checkpoint(model, FUSED_OPSET) if model.info.reference.get("kind") == "encoder" else None


def _of_checkpoint(model: OnnxModel, opset: int) -> Description:
    encoder = describe_source(model.source_folder, Correspondence.model_validate(model.info.reference))
    return whole(encoder, model.info.inputs, opset)
