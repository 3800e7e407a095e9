"""Turns `input_spec` into the inputs of a layer, or applies it to those of a program."""

from collections.abc import Callable, Sequence
from typing import get_args

import numpy as np

from engine import StepError, did_you_mean
from steps.artifacts import TensorSpec
from steps.export.options import Dtype, InputSpec
from steps.model.tensor import Tensors
from steps.sources.paddle.programs.pir import PirProgram


def read_examples(specs: Sequence[InputSpec]) -> Tensors:
    examples = {}
    for spec in specs:
        if spec.example is None:
            continue
        try:
            with spec.example.open("rb") as file:
                examples[spec.name] = np.lib.format.read_array(file, allow_pickle=False)
        except (OSError, ValueError, EOFError):
            raise _error(
                f"{spec.example} is not a .npy array of numbers", "Write it with numpy.save."
            ) from None
        if examples[spec.name].dtype.name not in get_args(Dtype):
            raise _error(
                f"{spec.example} holds {examples[spec.name].dtype}", f"Use {', '.join(get_args(Dtype))}."
            )
    return examples


def layer_inputs(
    specs: Sequence[InputSpec], examples: Tensors, note: Callable[[str], None]
) -> list[TensorSpec]:
    inputs = []
    for spec in specs:
        dtype = spec.dtype or (examples[spec.name].dtype.name if examples else "float32")
        if spec.shape is not None:
            shape = _named(spec.name, spec.shape)
        else:
            sizes = examples[spec.name].shape
            is_tokens = len(sizes) >= 2 and sizes[2:] in ((), (1,)) and _indices_like(sizes, examples)
            free = ["batch", "sequence"] if is_tokens else ["batch"][: len(sizes)]
            shape = [*free, *sizes[len(free) :]]
            note(
                f"took the shape of {spec.name} as [{', '.join(map(str, shape))}]; `shape` can say otherwise"
            )
        inputs.append(TensorSpec(name=spec.name, dtype=dtype, shape=shape))
    _check_examples(inputs, examples)
    return inputs


def program_inputs(
    program: PirProgram, names: Sequence[str], specs: Sequence[InputSpec], examples: Tensors
) -> list[TensorSpec]:
    inputs = {
        name: TensorSpec(name=name, dtype=dtype, shape=_named(name, shape))
        for name, (dtype, shape) in zip(names, program.input_types(), strict=True)
    }
    for spec in specs:
        if spec.name not in inputs:
            raise _error(f'the program has no input "{spec.name}"', did_you_mean(spec.name, names))
        own = inputs[spec.name]
        if spec.dtype not in (None, own.dtype) or len(spec.shape or own.shape) != len(own.shape):
            raise _error(
                f'the program takes "{own.name}" as {own.dtype} {own.shape}',
                "input_spec can free or fix its axes, but not change its type or its rank.",
            )
        if spec.shape is not None:
            inputs[spec.name] = own.model_copy(update={"shape": _named(spec.name, spec.shape)})
    if examples and (missing := [name for name in names if name not in examples]):
        raise _error(f'input_spec has no example for "{missing[0]}"', "Give every input one, or none.")
    _check_examples(list(inputs.values()), examples)
    return list(inputs.values())


def _named(name: str, shape: Sequence[int | str | None]) -> list[int | str]:
    return [
        (f"{name}_{axis}" if axis else "batch") if size is None else size for axis, size in enumerate(shape)
    ]


def _indices_like(sizes: tuple[int, ...], examples: Tensors) -> bool:
    return any(example.dtype.kind == "i" and example.shape[:2] == sizes[:2] for example in examples.values())


def _check_examples(inputs: Sequence[TensorSpec], examples: Tensors) -> None:
    for spec in inputs if examples else ():
        example = examples[spec.name]
        fits = example.ndim == len(spec.shape) and all(
            isinstance(size, str) or size == found
            for size, found in zip(spec.shape, example.shape, strict=True)
        )
        if not (fits and np.can_cast(example.dtype, spec.dtype, "same_kind")):
            raise _error(
                f'the example for "{spec.name}" is {example.dtype} {list(example.shape)}, '
                f"but the input is {spec.dtype} {spec.shape}",
                "Change one of them.",
            )
        examples[spec.name] = example.astype(spec.dtype)


def _error(message: str, hint: str) -> StepError:
    return StepError(message, hint=hint, option="input_spec")
