"""Converts a program or a layer of the user's own."""

from engine import Context
from steps.export.axes import set_shapes
from steps.export.check import Draft
from steps.export.discover import discover
from steps.export.options import ExportOptions
from steps.export.prepare import Source
from steps.export.signature import chosen_outputs, rename, specs_of
from steps.sources.correspondence import as_core
from steps.sources.paddle.convert import convert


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
    draft = discover(model, source.config, source.examples, run, options, context)
    return draft._replace(info=draft.info.model_copy(update={"reference": reference.model_dump(mode="json")}))
