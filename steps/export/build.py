"""Converts a prepared source, and writes the result if it answers as the source does."""

import logging

from engine import Context
from steps.artifacts import ModelInfo, OnnxModel
from steps.checkpoint.plan import ModelPlan
from steps.export.axes import set_shapes
from steps.export.check import Draft, compare, run_cases
from steps.export.discover import discover
from steps.export.options import ExportOptions
from steps.export.prepare import Source
from steps.export.signature import chosen_outputs, rename, specs_of
from steps.measure.reference import as_core
from steps.onnx.normalize import normalize
from steps.onnx.store import write_model
from steps.sources.paddle.convert import convert

# Importing Paddle turns on every library's chatter, which would bury the end of a failed step's log.
logging.getLogger("onnx_ir").setLevel(logging.WARNING)


def draft_model(source: Source, options: ExportOptions, context: Context) -> Draft:
    context.progress("converting")
    outputs = chosen_outputs(source.convertible.outputs, options.outputs)
    model = convert(source.convertible, outputs, options.opset, context.scratch)
    graph = model.graph
    used = {value.name for value in graph.inputs}
    dropped = [spec.name for spec in source.reference.inputs if spec.name not in used]
    if dropped:
        context.note(f"dropped the inputs that no output needs: {', '.join(dropped)}")
    context.findings.details["dropped_inputs"] = dropped
    rename(graph, options.rename)
    inputs = specs_of(graph.inputs, source.reference.inputs, options.rename)
    set_shapes(graph.inputs, inputs)

    context.progress("running the source in Paddle")
    reference = source.reference.model_copy(update={"outputs": outputs, "renamed": options.rename})
    run = as_core(source.open(), reference)
    if isinstance(plan := source.known, ModelPlan):
        info = ModelInfo(
            step="export",
            inputs=inputs,
            outputs=specs_of(graph.outputs, plan.outputs, options.rename),
            task=plan.task,
            labels=plan.labels,
            problem_type=plan.problem_type,
            prompt=(plan.sentence and plan.sentence.prompt) or None,
            encoder=plan.encoder,
        )
        draft = Draft(normalize(model), info, run_cases(info, run, {}))
    else:
        draft = discover(model, plan, source.examples, run, options, context)
    return draft._replace(info=draft.info.model_copy(update={"reference": reference.model_dump(mode="json")}))


def write_checked(draft: Draft, context: Context) -> OnnxModel:
    model, info, cases = draft
    context.progress("checking")
    set_shapes(model.graph.inputs, info.inputs)
    set_shapes(model.graph.outputs, info.outputs)
    exported = write_model(model, info, context.out)
    difference = compare(exported.path, info, cases)

    opset = model.opset_imports[""]
    context.findings.summary = f"{info.task or f'{len(model.graph)} nodes'}, opset {opset}"
    context.findings.details.update(
        info.model_dump(include={"task", "inputs", "outputs"}),
        opset=opset,
        nodes=len(model.graph),
        difference_from_paddle=difference,
    )
    return exported
