"""Reads the protobuf programs of Paddle 1 and 2: `__model__` and .pdmodel."""

from pathlib import Path
from typing import Any

from google.protobuf.message import DecodeError
from paddle.base.proto import framework_pb2

from engine import StepError
from steps.sources.paddle.programs import Outline


def read_outline(path: Path) -> Outline:
    program = framework_pb2.ProgramDesc()
    try:
        program.ParseFromString(path.read_bytes())
        ops = program.blocks[0].ops
        inputs = [op.outputs[0].arguments[0] for op in _in_order(ops, "feed")]
        outputs = [op.inputs[0].arguments[0] for op in _in_order(ops, "fetch")]
    except (DecodeError, IndexError):
        raise _damaged(path) from None
    weights = {
        variable.name: list(variable.type.dense_tensor.tensor.dims)
        for block in program.blocks
        for variable in block.vars
        if variable.persistable and variable.type.type == framework_pb2.VarType.DENSE_TENSOR
    }
    types = {op.type for block in program.blocks for op in block.ops}
    # Protobuf gives bytes for a name that is not UTF-8.
    if not all(isinstance(name, str) for name in (*inputs, *outputs, *weights, *types)):
        raise _damaged(path)
    return Outline(inputs, outputs, dict(sorted(weights.items())), types)


def _damaged(path: Path) -> StepError:
    return StepError(f"{path} is truncated, or is not a Paddle program", hint="Download or save it again.")


def _in_order(ops: Any, kind: str) -> list[Any]:
    """Feed ops are stored last first. Their order is in the attribute `col`."""
    chosen = [op for op in ops if op.type == kind]
    return sorted(chosen, key=lambda op: [attribute.i for attribute in op.attrs if attribute.name == "col"])
