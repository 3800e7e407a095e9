"""Finds the signature of a program or of a user's layer, which no plan describes."""

from contextlib import suppress

import onnx_ir as ir

from engine import Context, Json, StepError
from steps.artifacts import ModelInfo, OnnxModel
from steps.export import axes
from steps.export.check import Draft, compare, run_cases
from steps.export.options import ExportOptions
from steps.lift.signature.describe import describe_graph, with_length_limit
from steps.model.tensor import Tensors
from steps.onnx.files import save
from steps.onnx.normalize import normalize
from steps.sources.correspondence import Runner


def discover(
    model: ir.Model, config: Json, examples: Tensors, run: Runner, options: ExportOptions, context: Context
) -> Draft:
    """The model with its roles, and with each fixed token axis freed if it then still answers as Paddle."""

    def renamed(name: str) -> str:
        return options.rename.get(name, name)

    names = [value.name for value in (*model.graph.inputs, *model.graph.outputs)]
    roles = {name if name in names else renamed(name): role for name, role in options.roles.items()}
    examples = {renamed(name): array for name, array in examples.items() if renamed(name) in names}
    stated = [renamed(spec.name) for spec in options.input_spec or [] if spec.shape is not None]

    blank = ModelInfo(step="export", inputs=[], outputs=[])
    tokenizer = OnnxModel(context.out).tokenizer_folder
    former = {new: old for old, new in options.rename.items()}
    declared, position_rows = describe_graph(
        model.graph, blank, config, roles, tokenizer, run, context.note, former
    )
    if options.task not in (None, declared.task):
        raise StepError(
            f"the model's outputs are those of {declared.task or 'no known task'}, not {options.task}",
            hint="Its head cannot be changed. If that is wrong, say what each output holds with `roles`.",
            option="task",
        )

    *freer, unchanged = choices = axes.token_axes_choices(declared, stated)
    # Before constants are folded, since a fixed size would be folded with them.
    axes.set_shapes(model.graph.inputs, choices[0].inputs)
    for value in model.graph.outputs:
        value.shape = None
    model = normalize(model)
    trial = context.scratch / "trial" / "model.onnx"
    if freer:
        save(model, trial)

    def works(info: ModelInfo) -> bool:
        with suppress(StepError):
            cases = run_cases(with_length_limit(info, position_rows, run), run, {})
            compare(trial, axes.with_output_axes(info, cases), cases)
            return True
        return False

    info = with_length_limit(next(filter(works, freer), unchanged), position_rows, run)
    axes.note_token_axes(declared, info, stated, context.note)
    cases = run_cases(info, run, examples)
    if examples and len(cases) == 1:
        context.note("the source fails on generated inputs, so the export is checked on the examples alone")
    return Draft(model, axes.with_output_axes(info, cases), cases)
