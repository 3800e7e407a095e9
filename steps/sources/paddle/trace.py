"""Turns a Paddle layer into a program."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import paddle

from engine import StepError
from steps.artifacts import TensorSpec
from steps.sources.paddle import programs
from steps.sources.paddle.convert import Convertible, read_weights
from steps.sources.paddle.programs.pir import PirProgram
from steps.sources.paddle.runtime import temporary_home
from steps.sources.paddle.source_layer import SourceLayer

_WEIGHT_NAME = re.compile(r"\w+_\d+\.[wb]_\d+")


def trace(source: SourceLayer, inputs: Sequence[TensorSpec], scratch: Path) -> Convertible:
    outputs: list[str] = []

    def flatten(results: Any, tensors: Sequence[Any]) -> list[Any]:
        named = {
            name: value for name, value in source.name_results(results).items() if paddle.is_tensor(value)
        }
        outputs[:] = named
        # jit.save refuses an unused input. So each is an output too, until the program is pruned.
        return [paddle.assign(value) for value in (*named.values(), *tensors)]

    # Paddle rewrites the code of each function that a traced one calls. Ours need none of that.
    arguments = paddle.jit.not_to_static(lambda tensors: source.arguments(tensors))
    as_list = paddle.jit.not_to_static(flatten)

    class Traced(paddle.nn.Layer):  # type: ignore[misc]
        def forward(self, tensors: Sequence[Any]) -> Any:
            positional, named = arguments(tensors)
            return as_list(self.inner(*positional, **named), tensors)

    traced = Traced()
    traced.inner = source.layer
    traced.eval()
    specs = [
        paddle.static.InputSpec(
            [size if isinstance(size, int) else None for size in spec.shape], spec.dtype, spec.name
        )
        for spec in inputs
    ]
    folder = scratch / "traced"
    try:
        with temporary_home():
            paddle.jit.save(traced, str(folder / "model"), [specs])
    except KeyError as error:
        if not _WEIGHT_NAME.fullmatch(name := str(error).strip("'")):
            raise
        raise StepError(
            f"the layer uses the weight {name}, which is not in its state_dict and so would be random",
            hint="Keep sublayers in attributes or in paddle.nn.LayerList, not in a plain list or dict.",
        ) from None
    if not outputs:
        raise StepError("the layer returns no tensor", hint="Return a tensor, or a tuple or dict of them.")

    program = PirProgram.read(folder / programs.PIR)
    weights = read_weights(folder / programs.WEIGHTS, program.outline())
    names = {tensor.name: name for name, tensor in reversed(source.layer.state_dict().items())}
    unnamed = (name for name in program.parameters if name not in names)
    names |= {name: f"constant_{index}" for index, name in enumerate(list(unnamed))}
    return Convertible(program, weights, outputs, names)
