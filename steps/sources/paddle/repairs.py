"""Rewrites the PIR ops that paddle2onnx would convert to other arithmetic without a word."""

import copy
import itertools
import math
from collections.abc import Iterator
from dataclasses import replace

from engine import Json
from steps.sources.paddle.programs.pir import (
    Op,
    PirProgram,
    attribute,
    dtype_name,
    make_attribute,
    op_type,
    with_nested,
)

# Paddle widened these ops' attributes to float64. paddle2onnx reads only float32, and takes others for zero.
_WIDENED = ("_interp", "group_norm", "leaky_relu", "pad3d", "softplus")
# Above the numbers of any program's own values.
_FIRST_NEW_VALUE = 2**29


def repaired(program: PirProgram) -> PirProgram:
    ops = copy.deepcopy(program.ops)
    for op in with_nested(ops):
        if op_type(op).rstrip("_").endswith(_WIDENED):
            for entry in op["A"]:
                _narrow(entry["AT"])
    numbers = itertools.count(_FIRST_NEW_VALUE)
    inner = [
        block["ops"]
        for op in with_nested(ops)
        for region in op.get("regions", [])
        for block in region["blocks"]
    ]
    for block in [ops, *inner]:
        block[:] = [new for op in block for new in (_tanh_gelu(op, numbers) if _is_tanh_gelu(op) else [op])]
    return replace(program, ops=ops)


def _narrow(content: Json) -> None:
    if content["#"] == "0.a_f64":
        content["#"] = "0.a_f32"
    elif content["#"] == "0.a_array":
        for item in content["D"]:
            _narrow(item)


def _is_tanh_gelu(op: Op) -> bool:
    """paddle2onnx ignores `approximate`, and emits the erf form."""
    return op_type(op) == "gelu" and bool(attribute(op, "approximate"))


def _tanh_gelu(gelu: Op, numbers: Iterator[int]) -> list[Op]:
    """x / 2 * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x ** 3)))"""
    [result], ops = gelu["O"], []
    element = result["TT"]["D"][0]

    def emit(kind: str, *operands: int, attributes: tuple[Json, ...] = (), of: Json = result["TT"]) -> int:
        number = next(numbers)
        inputs = [{"%": operand} for operand in operands]
        ops.append({"#": f"1.{kind}", "A": attributes, "I": inputs, "O": [{"%": number, "TT": of}], "OA": []})
        return number

    def constant(value: float) -> int:
        attributes = (
            make_attribute("shape", "1.a_intarray", []),
            make_attribute("value", "0.a_f64", value),
            make_attribute("dtype", "1.a_dtype", dtype_name(element)),
            make_attribute("place", "1.a_place", [1, 0, ""]),
        )
        return emit("full", attributes=attributes, of={"#": "0.t_dtensor", "D": [element, [], "NCHW", [], 0]})

    x = gelu["I"][0]["%"]
    cubic = emit("add", x, emit("multiply", emit("multiply", emit("multiply", x, x), x), constant(0.044715)))
    gate = emit("add", emit("tanh", emit("multiply", cubic, constant(math.sqrt(2 / math.pi)))), constant(1.0))
    emit("multiply", emit("multiply", x, constant(0.5)), gate)
    ops[-1]["O"] = [result]
    return ops
