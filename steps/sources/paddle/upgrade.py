"""Turns a program of Paddle 1 or 2 into PIR, the only form that paddle2onnx reads.

Paddle's own translation trusts each variable's declared shape, and builds it into the ops that it emits.
So the ops that it would get wrong are first rewritten as those that Paddle 2 uses.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import paddle

from engine import StepError
from steps.sources.paddle.programs.pir import PirProgram
from steps.sources.paddle.runtime import paddle_reason


def upgrade(path: Path, scratch: Path) -> PirProgram:
    upgraded = scratch / "upgraded.json"
    try:
        with paddle.pir_utils.OldIrGuard(), paddle.utils.unique_name.guard():
            program = paddle.static.Program.parse_from_string(path.read_bytes())
            block = program.global_block()
            if program.num_blocks == 1:  # Loops work by writing a variable again.
                _write_each_variable_once(block)
            for op in list(block.ops):
                if op.type in _REWRITES:
                    _REWRITES[op.type](block, op)
                elif op.type.startswith("elementwise_"):
                    _broadcast_from_the_right(block, op)
            translated = paddle.pir.translate_to_pir(program.desc)
        paddle.base.core.serialize_pir_program(translated, str(upgraded))
    except Exception as error:  # Paddle maps its C++ errors to most of the built-in kinds.
        raise StepError(
            f"Paddle {paddle.__version__} cannot read this program: {paddle_reason(error)}",
            hint="Load the model's checkpoint instead, or its code with `layer`.",
        ) from None
    return PirProgram.read(upgraded)


def _write_each_variable_once(block: Any) -> None:
    """A reshape in place leaves its variable declared with only the last of its shapes."""
    latest: dict[str, str] = {}
    writers: dict[str, Any] = {}
    for op in block.ops:
        for name in latest.keys() & op.input_arg_names:
            op._rename_input(name, latest[name])
        for name in op.output("Out") if "Out" in op.output_names else ():
            earlier = latest.pop(name, name)
            if earlier in op.input_arg_names and earlier in writers:
                writers[earlier].desc.infer_shape(block.desc)
                latest[name] = _new_variable(block, like=name).name
                op._rename_output(name, latest[name])
                op.desc.infer_shape(block.desc)
        writers |= dict.fromkeys(op.output_arg_names, op)


def _lookup_table(block: Any, op: Any) -> None:
    """Its ids have a last axis of size 1, which the result lacks."""
    [ids] = op.input("Ids")
    flat = _new_variable(block, like=ids)
    outputs = {"Out": flat, "XShape": _new_variable(block, like=ids)}
    _insert_before(block, op, "squeeze2", {"X": ids}, outputs, axes=[len(block.var(ids).shape) - 1])
    inputs = {"Ids": flat, "W": op.input("W")}
    _insert_before(
        block, op, "lookup_table_v2", inputs, {"Out": op.output("Out")}, padding_idx=op.attr("padding_idx")
    )
    block._remove_op(block.ops.index(op))


def _mul(block: Any, op: Any) -> None:
    """A product with the trailing axes of X flattened."""
    [x], [y] = op.input("X"), op.input("Y")
    if len(block.var(y).shape) != 2:
        return
    start, last = op.attr("x_num_col_dims"), len(block.var(x).shape) - 1
    if start < last:
        flat = _new_variable(block, like=x)
        outputs = {"Out": flat, "XShape": _new_variable(block, like=x)}
        _insert_before(
            block, op, "flatten_contiguous_range", {"X": x}, outputs, start_axis=start, stop_axis=last
        )
        x = flat.name
    _insert_before(
        block, op, "matmul_v2", {"X": x, "Y": y}, {"Out": op.output("Out")}, trans_x=False, trans_y=False
    )
    block._remove_op(block.ops.index(op))


def _slice(block: Any, op: Any) -> None:
    """Before Paddle 2.5 there were no scalars, so a slice that dropped every axis kept one."""
    dropped = op.attr("decrease_axis") if op.has_attr("decrease_axis") else []
    source, result = block.var(op.input("Input")[0]), block.var(op.output("Out")[0])
    if len(dropped) == len(source.shape) and result.shape:
        op._set_attr("decrease_axis", dropped[1:])


def _broadcast_from_the_right(block: Any, op: Any) -> None:
    ranks = [len(block.var(op.input(name)[0]).shape) for name in ("X", "Y")]
    if op.has_attr("axis") and op.attr("axis") == ranks[0] - ranks[1]:
        op._set_attr("axis", -1)


def _new_variable(block: Any, like: str) -> Any:
    return block.create_var(
        name=paddle.utils.unique_name.generate(f"{like}.upgraded"), dtype=block.var(like).dtype
    )


def _insert_before(block: Any, op: Any, kind: str, inputs: Any, outputs: Any, **attributes: Any) -> None:
    def variables(slots: Any) -> Any:
        return {slot: block.var(name) if isinstance(name, str) else name for slot, name in slots.items()}

    block._insert_op(
        block.ops.index(op), type=kind, inputs=variables(inputs), outputs=outputs, attrs=attributes
    )


_REWRITES: dict[str, Callable[[Any, Any], None]] = {
    "lookup_table": _lookup_table,
    "mul": _mul,
    "slice": _slice,
}
