"""Brings each kind of source to one form: a PIR program, its weights, and a way to run the original."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import paddle

from engine import Context, Json, StepError
from steps.artifacts import Checkpoint, Program
from steps.checkpoint import is_encoder
from steps.checkpoint.plan import ModelPlan, plan_model
from steps.checkpoint.store import read_config
from steps.export.input_specs import layer_inputs, program_inputs, read_examples
from steps.export.options import ExportOptions
from steps.measure.reference import Reference, Runner, open_layer
from steps.onnx.session import Tensors
from steps.sources.paddle import programs
from steps.sources.paddle.convert import Convertible, read_weights
from steps.sources.paddle.programs.pir import PirProgram
from steps.sources.paddle.programs.run import open_program
from steps.sources.paddle.trace import trace
from steps.sources.paddle.upgrade import upgrade
from steps.sources.paddle.user_layer import users_errors


@dataclass(frozen=True)
class Source:
    convertible: Convertible
    reference: Reference
    open: Callable[[], Runner]
    """Gives a function that runs the original in Paddle."""
    known: ModelPlan | Json
    """An encoder's plan, or else the config that came with the source."""
    examples: Tensors


def prepare(model: Checkpoint | Program, options: ExportOptions, context: Context) -> Source:
    if isinstance(model, Checkpoint) and is_encoder(model.folder):
        _refuse(options, ("input_spec", "roles"), "an encoder checkpoint", "`inputs` chooses its inputs.")
        return _encoder(model.folder, options, context)
    kind = "a program" if isinstance(model, Program) else "your own layer"
    _refuse(
        options,
        ("inputs", "pooling", "normalize", "prompt_by_caller"),
        kind,
        "Its inputs and arithmetic are its own.",
    )
    return (_program if isinstance(model, Program) else _layer)(model.folder, options, context)


def _refuse(options: ExportOptions, names: tuple[str, ...], kind: str, reason: str) -> None:
    for name in names:
        if getattr(options, name) not in (None, {}):
            raise StepError(f"`{name}` does not apply to {kind}", hint=f"Remove it. {reason}", option=name)


def _encoder(folder: Path, options: ExportOptions, context: Context) -> Source:
    plan = plan_model(
        folder,
        context.note,
        task=options.task,
        inputs=options.inputs,
        pooling=options.pooling,
        normalize=options.normalize,
    )
    _check_prompt(plan, options, context)
    reference = Reference(kind="encoder", inputs=plan.inputs, plan=plan.model_dump(mode="json"))
    context.progress("tracing")
    layer = open_layer(folder, reference, context.note)
    return Source(trace(layer, plan.inputs, context.scratch), reference, lambda: layer.run, plan, {})


def _check_prompt(plan: ModelPlan, options: ExportOptions, context: Context) -> None:
    """Without its default prompt, an embedding is not the one that sentence-transformers gives."""
    prompt = plan.sentence and plan.sentence.prompt
    if not prompt:
        _refuse(options, ("prompt_by_caller",), f"this {plan.task} model", "It has no default prompt.")
    elif options.prompt_by_caller:
        context.note(f"the caller must put {prompt!r} before every text")
    else:
        raise StepError(
            f"default_prompt_name in config_sentence_transformers.json puts {prompt!r} before every text, "
            "which is not implemented",
            hint="Put it there yourself, and give export `prompt_by_caller: true`.",
        )


def _layer(folder: Path, options: ExportOptions, context: Context) -> Source:
    if options.input_spec is None:
        raise StepError(
            "your own layer needs `input_spec` to be traced with",
            hint="For example, input_spec: [{name: image, dtype: float32, shape: [batch, 3, 224, 224]}]",
        )
    examples = read_examples(options.input_spec)
    reference = Reference(kind="layer", inputs=layer_inputs(options.input_spec, examples, context.note))
    context.progress("tracing")
    # The same names for unnamed tensors, whatever this process has built before.
    with paddle.utils.unique_name.guard():
        layer = open_layer(folder, reference, context.note)
        with users_errors("tracing the layer with input_spec"):
            convertible = trace(layer, reference.inputs, context.scratch)
    return Source(convertible, reference, lambda: layer.run, read_config(folder), examples)


def _program(folder: Path, options: ExportOptions, context: Context) -> Source:
    if (folder / programs.PIR).exists():
        program = PirProgram.read(folder / programs.PIR)
        outline = program.outline()
    else:
        outline = programs.read_outline(folder / programs.LEGACY, is_pir=False)
        program = upgrade(folder / programs.LEGACY, context.scratch)
    weights = read_weights(folder / programs.WEIGHTS, outline)
    examples = read_examples(options.input_spec or [])
    inputs = program_inputs(program, outline.inputs, options.input_spec or [], examples)
    return Source(
        Convertible(program, weights, outline.outputs),
        Reference(kind="program", inputs=inputs),
        partial(open_program, folder),
        read_config(folder),
        examples,
    )
