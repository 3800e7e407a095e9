"""Frees and names a graph's axes. paddle2onnx keeps fixed ones, and names each free one differently."""

from collections.abc import Callable, Collection, Iterable, Sequence
from itertools import combinations

import onnx_ir as ir

from steps.artifacts import ModelInfo, TensorSpec
from steps.export.check import Case

_TOKEN_AXES = ("batch", "sequence")


def set_shapes(values: Iterable[ir.Value], specs: Sequence[TensorSpec]) -> None:
    for value, spec in zip(values, specs, strict=True):
        value.shape = ir.Shape(spec.shape)


def token_axes_choices(info: ModelInfo, stated: Collection[str]) -> list[ModelInfo]:
    """`info` with each set of its fixed token axes made free: all of them first, none last.

    Inputs whose shapes the user `stated` keep them.
    """
    chosen = [spec for spec in info.inputs if spec.role and spec.name not in stated]
    fixed = [axis for axis in (1, 0) if any(isinstance(spec.shape[axis], int) for spec in chosen)]

    def with_free(spec: TensorSpec, freed: Collection[int]) -> TensorSpec:
        shape = [
            _TOKEN_AXES[axis] if axis < 2 and (axis in freed or isinstance(size, str)) else size
            for axis, size in enumerate(spec.shape)
        ]
        return spec.model_copy(update={"shape": shape}) if spec in chosen else spec

    return [
        info.model_copy(update={"inputs": [with_free(spec, freed) for spec in info.inputs]})
        for count in range(len(fixed), -1, -1)
        for freed in combinations(fixed, count)
    ]


def note_token_axes(
    before: ModelInfo, after: ModelInfo, stated: Collection[str], note: Callable[[str], None]
) -> None:
    for old, new in zip(before.inputs, after.inputs, strict=True):
        if old.role != "input_ids" or old.name in stated:
            continue
        for axis, size, now in zip(_TOKEN_AXES, old.shape, new.shape, strict=False):
            if isinstance(now, int):
                note(f"the {axis} axis stays fixed at {size}, since the model works with no other size")
            elif isinstance(size, int):
                note(f"the {axis} axis was fixed at {size}, and is now free")


def with_output_axes(info: ModelInfo, cases: Sequence[Case]) -> ModelInfo:
    """Name each output axis after the input axis that it was seen to follow."""
    followed: dict[tuple[int, ...], int | str] = {}
    for spec in reversed(info.inputs):
        seen = list(zip(*(case.feeds[spec.name].shape for case in cases), strict=True))
        for sizes, name in zip(seen, spec.shape, strict=True):
            followed[sizes] = name
        # Where the source took only squares, nothing tells whether an output follows the height or the width.
        for sizes, name in zip(seen, spec.shape, strict=True):
            if followed.get(sizes) != name:
                followed.pop(sizes, None)

    def named(spec: TensorSpec) -> TensorSpec:
        shape: list[int | str] = []
        for axis, sizes in enumerate(zip(*(case.expected[spec.name].shape for case in cases), strict=False)):
            if len(set(sizes)) == 1 and spec.shape[axis : axis + 1] == [sizes[0]]:
                shape.append(sizes[0])
            else:
                shape.append(
                    followed[sizes] if len(set(sizes)) > 1 and sizes in followed else f"{spec.name}_{axis}"
                )
        return spec.model_copy(update={"shape": shape})

    return info.model_copy(update={"outputs": [named(spec) for spec in info.outputs]})
