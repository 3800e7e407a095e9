"""Reads a Paddle inference program, and checks its weights against it, which paddle2onnx does not."""

import shutil
from pathlib import Path

from engine import Context, StepError
from steps.artifacts import Program
from steps.files.damage import read_head
from steps.files.fluid_tensors import read_records, read_tensor
from steps.load.detect import Found
from steps.sources.paddle import programs
from steps.wording import some

# Running a program must touch no files and call no code. A model needs none of these.
_UNSAFE_OPS = {"save", "save_combine", "load", "load_combine", "py_func"}


def read_program(folder: Path, found: Found, context: Context) -> Program:
    path = folder / found.main
    read_head(path)
    is_pir = found.kind == "pir"
    outline = programs.read_outline(path, is_pir=is_pir)
    if unsafe := sorted(_UNSAFE_OPS & outline.ops):
        raise StepError(
            f"{path} has ops that use files or run code: {', '.join(unsafe)}",
            hint="Save the model for inference without them.",
        )
    if not (outline.inputs and outline.outputs):
        raise StepError(
            f"{path} has no inputs or no outputs, so it is not an inference program",
            hint="Save the model with paddle.jit.save or paddle.static.save_inference_model.",
        )
    others = [folder / name for name in found.others]
    is_combined = found.kind != "fluid-program" or [file.name for file in others] in (
        ["__params__"],
        ["params"],
    )
    if is_combined:
        _check_combined(path, others, outline)
    else:
        others = _check_separate(path, others, outline)

    shutil.copyfile(path, context.out / (programs.PIR if is_pir else programs.LEGACY))
    # Combined weights are the separate files end to end, in the order of their names.
    with (context.out / programs.WEIGHTS).open("wb") as combined:
        for file in others:
            with file.open("rb") as part:
                shutil.copyfileobj(part, combined)

    context.findings.summary = f"{found.kind}, {len(outline.inputs)} inputs, {len(outline.weights)} tensors"
    context.findings.details.update(
        format=found.kind, inputs=outline.inputs, outputs=outline.outputs, tensors=len(outline.weights)
    )
    return Program(context.out)


def _check_combined(program: Path, files: list[Path], outline: programs.Outline) -> None:
    if not files and outline.weights:
        raise StepError(
            f"{program} needs {len(outline.weights)} tensors, but {program.stem}.pdiparams is not beside it",
            hint="Put the two files in one folder, with one name before the suffix.",
        )
    for file in files:
        tensors = read_records(file)
        if len(tensors) != len(outline.weights):
            raise StepError(
                f"{file} holds {len(tensors)} tensors, but {program.name} needs {len(outline.weights)}",
                hint="It is truncated, or belongs to another model.",
            )
        for name, tensor in zip(outline.weights, tensors, strict=True):
            _check_shape(file, name, list(tensor.shape), outline)


def _check_separate(program: Path, beside: list[Path], outline: programs.Outline) -> list[Path]:
    by_name = {file.name: file for file in beside}
    if missing := [name for name in outline.weights if name not in by_name]:
        raise StepError(
            f"{program} needs {len(missing)} files that are not beside it: {some(missing, 10)}",
            hint="If all the weights are in one file, name that file __params__.",
        )
    for name in outline.weights:
        _check_shape(by_name[name], name, list(read_tensor(by_name[name]).shape), outline)
    return [by_name[name] for name in outline.weights]


def _check_shape(file: Path, name: str, shape: list[int], outline: programs.Outline) -> None:
    wanted = outline.weights[name]
    # Paddle has written a scalar both with no axis and with one.
    if shape != wanted and sorted([shape, wanted]) != [[], [1]]:
        raise StepError(
            f"{file} gives {name} the shape {shape}, but the program needs {wanted}",
            hint="The weights belong to another model.",
        )
