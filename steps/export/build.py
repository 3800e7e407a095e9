"""Converts a prepared source, gives the graph its signature, and checks it."""

import logging
from collections.abc import Sequence

import onnx_ir as ir

from engine import Context, StepError, did_you_mean
from steps.artifacts import ModelInfo, OnnxModel, TensorSpec
from steps.common.description import describe_graph, with_length_limit
from steps.common.encoder.plan import ModelPlan
from steps.common.graph.files import save
from steps.common.graph.normalize import normalize
from steps.common.graph.store import write_model
from steps.common.reference import Reference, Runner, as_core
from steps.export import axes, check
from steps.export.convert import convert
from steps.export.options import ExportOptions
from steps.export.prepare import Source

# Importing Paddle turns on every library's chatter, which would bury the end of a failed step's log.
logging.getLogger("onnx_ir").setLevel(logging.WARNING)


def build_model(source: Source, options: ExportOptions, context: Context) -> OnnxModel:
    context.progress("converting")
    outputs = _chosen_outputs(source.convertible.outputs, options.outputs)
    model = convert(source.convertible, outputs, options.opset, context.scratch)
    used = [value.name for value in model.graph.inputs]
    if dropped := [spec.name for spec in source.reference.inputs if spec.name not in used]:
        context.note(f"dropped the inputs that no output needs: {', '.join(dropped)}")
    axes.set_shapes(model.graph.inputs, [spec for spec in source.reference.inputs if spec.name in used])
    _rename(model.graph, options.rename)
    reference = source.reference.model_copy(update={"outputs": outputs, "renamed": options.rename})
    info = ModelInfo(step="export", inputs=[], outputs=[], reference=reference.model_dump(mode="json"))

    context.progress("checking")
    run = as_core(source.open(), reference)
    if isinstance(source.known, ModelPlan):
        info = _planned(info, source.known, used, reference)
        model, cases = normalize(model), check.run_cases(info, run, {})
    else:
        model, info, cases = _discovered(model, info, source, run, options, context)
    axes.set_shapes(model.graph.inputs, info.inputs)
    axes.set_shapes(model.graph.outputs, info.outputs)
    exported = write_model(model, info, context.out)
    difference = check.compare(exported.path, info, cases)

    context.findings.summary = f"{info.task or 'ONNX'}, opset {options.opset}"
    context.findings.details.update(
        task=info.task,
        opset=options.opset,
        nodes=len(model.graph),
        inputs=[spec.model_dump() for spec in exported.info.inputs],
        outputs=[spec.model_dump() for spec in exported.info.outputs],
        dropped_inputs=dropped,
        difference_from_paddle=difference,
    )
    return exported


def _chosen_outputs(names: list[str], wanted: Sequence[int | str] | None) -> list[str]:
    chosen = []
    for output in wanted or names:
        name = names[output] if isinstance(output, int) and 0 <= output < len(names) else output
        if not isinstance(name, str) or name not in names or name in chosen:
            problem = f'"{name}" is chosen twice' if name in chosen else f'the model has no output "{name}"'
            listed = ", ".join(f"{name} ({position})" for position, name in enumerate(names))
            raise StepError(problem, hint=f"Its outputs are {listed}.", option="outputs")
        chosen.append(name)
    return chosen


def _rename(graph: ir.Graph, renames: dict[str, str]) -> None:
    values = [*graph.inputs, *graph.outputs]
    names = [value.name or "" for value in values]
    for old in renames:
        if old not in names:
            raise StepError(
                f'the model has no input or output "{old}"', hint=did_you_mean(old, names), option="rename"
            )
    names = [renames.get(name, name) for name in names]
    for value, name in zip(values, names, strict=True):
        if names.count(name) > 1:
            raise StepError(
                f'two inputs or outputs are named "{name}"', hint="Give one another name.", option="rename"
            )
        value.name = name


def _planned(info: ModelInfo, plan: ModelPlan, used: Sequence[str | None], reference: Reference) -> ModelInfo:
    def chosen(specs: list[TensorSpec], names: Sequence[str | None]) -> list[TensorSpec]:
        return [
            spec.model_copy(update={"name": reference.renamed.get(spec.name, name)})
            for name in names
            for spec in specs
            if spec.name == name
        ]

    return info.model_copy(
        update={
            "inputs": chosen(plan.inputs, used),
            "outputs": chosen(plan.outputs, reference.outputs or []),
            "task": plan.task,
            "labels": plan.labels,
            "encoder": plan.encoder,
        }
    )


def _discovered(
    model: ir.Model, info: ModelInfo, source: Source, run: Runner, options: ExportOptions, context: Context
) -> tuple[ir.Model, ModelInfo, list[check.Case]]:
    """Describe a program or a user's layer, with its token axes free where it then still works."""
    assert isinstance(source.known, dict)

    def renamed(name: str) -> str:
        return options.rename.get(name, name)

    names = [value.name for value in (*model.graph.inputs, *model.graph.outputs)]
    roles = {name if name in names else renamed(name): role for name, role in options.roles.items()}
    examples = {renamed(name): array for name, array in source.examples.items() if renamed(name) in names}
    stated = [renamed(spec.name) for spec in options.input_spec or [] if spec.shape is not None]
    tokenizer = OnnxModel(context.out).tokenizer_folder
    declared, position_rows = describe_graph(model.graph, info, source.known, roles, tokenizer, context.note)
    if options.task not in (None, declared.task):
        raise StepError(
            f"the model's outputs are those of {declared.task or 'no known task'}, not {options.task}",
            hint="Its head cannot be changed. If that is wrong, say what each output holds with `roles`.",
            option="task",
        )

    choices = axes.token_axes_choices(declared, stated)
    # Before constants are folded, since a fixed size would be folded with them.
    axes.set_shapes(model.graph.inputs, choices[0].inputs)
    for value in model.graph.outputs:
        value.shape = None
    model = normalize(model)
    trial = context.scratch / "trial" / "model.onnx"
    if len(choices) > 1:
        save(model, trial)
    for choice in choices:
        info = with_length_limit(choice, position_rows, run)
        try:
            cases = check.run_cases(info, run, examples if choice is choices[-1] else {})
            info = axes.with_output_axes(info, cases)
            if choice is not choices[-1]:
                check.compare(trial, info, cases)
                cases += check.run_cases(info, run, examples)[:1] if examples else []
            break
        except StepError:
            if choice is choices[-1]:
                raise
    axes.note_token_axes(declared, info, stated, context.note)
    return model, info, cases
