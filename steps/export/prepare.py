"""Brings a program or a layer to one form: a PIR program, its weights, and a way to run the original."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import paddle

from engine import Context, Json, StepError
from steps.artifacts import Checkpoint, Program
from steps.checkpoint.store import read_config
from steps.export.input_specs import layer_inputs, program_inputs, read_examples
from steps.export.options import ExportOptions
from steps.model.tensor import Tensors
from steps.sources.correspondence import Correspondence, Runner
from steps.sources.paddle import programs
from steps.sources.paddle.convert import Convertible, read_weights
from steps.sources.paddle.programs.pir import PirProgram
from steps.sources.paddle.programs.run import open_program
from steps.sources.paddle.trace import trace
from steps.sources.paddle.upgrade import upgrade
from steps.sources.paddle.user_layer import open_user_layer, users_errors


@dataclass(frozen=True)
class Source:
    convertible: Convertible
    reference: Correspondence
    open: Callable[[], Runner]
    """Gives a function that runs the original in Paddle."""
    config: Json
    examples: Tensors


def prepare(model: Checkpoint | Program, options: ExportOptions, context: Context) -> Source:
    kind = "a program" if isinstance(model, Program) else "your own layer"
    options.refuse(
        ("inputs", "pooling", "normalize", "truncate_dim", "output_precision", "prompt_by_caller"),
        kind,
        "Its inputs and arithmetic are its own.",
    )
    return (_program if isinstance(model, Program) else _layer)(model.folder, options, context)


def _layer(folder: Path, options: ExportOptions, context: Context) -> Source:
    if options.input_spec is None:
        raise StepError(
            "your own layer needs `input_spec` to be traced with",
            hint="For example, input_spec: [{name: image, dtype: float32, shape: [batch, 3, 224, 224]}]",
        )
    examples = read_examples(options.input_spec)
    reference = Correspondence(kind="layer", inputs=layer_inputs(options.input_spec, examples, context.note))
    context.progress("tracing")
    # The same names for unnamed tensors, whatever this process has built before.
    with paddle.utils.unique_name.guard():
        layer = open_user_layer(folder, reference.inputs, context.note)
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
        Correspondence(kind="program", inputs=inputs),
        partial(open_program, folder),
        read_config(folder),
        examples,
    )
