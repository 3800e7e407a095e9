"""Applies `outputs` and `rename`."""

from collections.abc import Mapping, Sequence

import onnx_ir as ir

from engine import StepError, did_you_mean
from steps.artifacts import TensorSpec


def chosen_outputs(names: list[str], wanted: Sequence[int | str] | None) -> list[str]:
    chosen = []
    for output in wanted or names:
        name = names[output] if isinstance(output, int) and 0 <= output < len(names) else output
        if not isinstance(name, str) or name not in names or name in chosen:
            problem = f'"{name}" is chosen twice' if name in chosen else f'the model has no output "{name}"'
            listed = ", ".join(f"{name} ({position})" for position, name in enumerate(names))
            raise StepError(problem, hint=f"Its outputs are {listed}.", option="outputs")
        chosen.append(name)
    return chosen


def rename(graph: ir.Graph, renames: Mapping[str, str]) -> None:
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
                f'two inputs or outputs are named "{name}"',
                hint="Give one another name: in `rename`, or in `forward` if it is a key of the result.",
                option="rename",
            )
        value.name = name


def specs_of(
    values: Sequence[ir.Value], specs: Sequence[TensorSpec], renames: Mapping[str, str]
) -> list[TensorSpec]:
    """For each of a renamed graph's inputs or outputs, the one of the source's `specs` that it was."""
    by_name = {spec.name: spec for spec in specs}
    old_names = {new: old for old, new in renames.items()}
    names = [value.name or "" for value in values]
    return [by_name[old_names.get(name, name)].model_copy(update={"name": name}) for name in names]
