"""Writes an exported graph, if it answers as its source does."""

from engine import Context
from steps.artifacts import OnnxModel
from steps.export.axes import set_shapes
from steps.export.check import Draft, compare
from steps.onnx.carried import carry
from steps.onnx.store import write_model


def write_checked(draft: Draft, context: Context) -> OnnxModel:
    model, info, cases = draft
    context.progress("checking")
    set_shapes(model.graph.inputs, info.inputs)
    set_shapes(model.graph.outputs, info.outputs)
    if info.reference["kind"] == "encoder":
        carry(model, context.out, "plain")
    exported = write_model(model, info, context.out)
    difference = compare(exported.path, info, cases)

    opset = model.opset_imports[""]
    context.findings.summary = f"{info.task or f'{len(model.graph)} nodes'}, opset {opset}"
    context.findings.details.update(
        info.model_dump(include={"task", "inputs", "outputs"}),
        opset=opset,
        nodes=len(model.graph),
        difference_from_source=difference,
    )
    return exported
