"""Runs paddle2onnx, which aborts its process on what it cannot convert and does not say what that was.

It is given the graph alone, and the weights are attached afterwards. That spares it several copies of them,
lifts protobuf's limit of 2 GB, and makes a conversion quick enough to find a failing op by bisection.
"""

import bisect
import faulthandler
import logging
import multiprocessing
import os
import re
import resource
import signal
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import onnx
import onnx_ir as ir
import paddle2onnx

from engine import StepError
from steps.files.fluid_tensors import read_records
from steps.model.tensor import Tensors
from steps.sources.paddle.programs import Outline
from steps.sources.paddle.programs.pir import PirProgram, inner_types, op_type
from steps.sources.paddle.repairs import repaired

# Importing Paddle turns on every library's chatter, which would bury the end of a failed step's log.
logging.getLogger("onnx_ir").setLevel(logging.WARNING)

_NEWEST_OPSET = 21
_REASON = re.compile(r"\[ERROR\]\[Paddle2ONNX\] \[OP: [^]]*\] (.+)")


@dataclass(frozen=True)
class Convertible:
    program: PirProgram
    weights: Tensors
    """By the program's names for them."""
    outputs: list[str]
    weight_names: Mapping[str, str] = field(default_factory=dict)
    """Better names than the program's, where there are any."""


def read_weights(path: Path, outline: Outline) -> Tensors:
    return dict(zip(outline.weights, read_records(path) if outline.weights else [], strict=True))


def convert(source: Convertible, outputs: Sequence[str], opset: int, scratch: Path) -> ir.Model:
    """The graph that computes `outputs`, with the inputs that it needs in the program's order."""
    program = repaired(source.program.pruned([source.outputs.index(name) for name in outputs]))
    if not program.input_ops:
        raise StepError(f"{', '.join(outputs)} depends on no input", hint="Choose an output that does.")
    path = _run_converter(program, opset, scratch)
    if path is None:
        raise _explain(program, opset, scratch)
    proto = onnx.load(path)
    proto.graph.input.extend(onnx.ValueInfoProto(name=name) for name in program.parameters)
    model = ir.from_proto(proto)
    graph = model.graph

    inputs = {value.name: value for value in graph.inputs}
    graph.inputs.clear()
    graph.inputs.extend(inputs[name] for name in program.outline().inputs)
    by_name = {value.name: value for value in graph.outputs}
    graph.outputs.clear()
    graph.outputs.extend(by_name[name] for name in program.outline().outputs)
    for value, name in zip(graph.outputs, outputs, strict=True):
        value.name = name
    for name in program.parameters:
        weight, tensor = inputs[name], ir.tensor(source.weights[name])
        weight.name = tensor.name = source.weight_names.get(name, name)
        weight.const_value, weight.dtype, weight.shape = tensor, tensor.dtype, ir.Shape(tensor.shape.numpy())
        graph.register_initializer(weight)
    return model


def _run_converter(program: PirProgram, opset: int, scratch: Path) -> Path | None:
    """The graph's file, or None if the converter failed."""
    source, target = scratch / "convert.json", scratch / "convert.onnx"
    program.write(source)
    target.unlink(missing_ok=True)
    # A fork, since a new process would spend seconds importing Paddle.
    child = multiprocessing.get_context("fork").Process(target=_convert_file, args=(source, target, opset))
    child.start()
    child.join()
    return target if child.exitcode == 0 and target.exists() and target.stat().st_size else None


def _convert_file(source: Path, target: Path, opset: int) -> None:
    log = os.open(source.with_suffix(".log"), os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
    os.dup2(log, 1)
    os.dup2(log, 2)
    # An abort is expected. It needs no stack trace and no core file.
    faulthandler.disable()
    signal.signal(signal.SIGABRT, signal.SIG_DFL)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    paddle2onnx.export(
        str(source),
        "",
        str(target),
        opset,
        auto_upgrade_opset=False,
        enable_onnx_checker=False,
        optimize_tool=None,  # The default installs packages.
    )


def _explain(program: PirProgram, opset: int, scratch: Path) -> StepError:
    def fails(count: int) -> bool:
        return _run_converter(program.first(count), opset, scratch) is None

    count = bisect.bisect_left(range(len(program.ops) + 1), True, key=fails)
    faulty = program.first(count) if count <= len(program.ops) else program
    _run_converter(faulty, opset, scratch)
    log = (scratch / "convert.log").read_text(errors="replace")
    print(log)
    if not 0 < count <= len(program.ops):
        return StepError("paddle2onnx cannot convert this program", hint="The step's log has its output.")

    op = program.ops[count - 1]
    what = f'the op "{op_type(op)}"' + (
        f" (which holds {', '.join(inner)})" if (inner := inner_types(op)) else ""
    )
    newer = (v for v in range(opset + 1, _NEWEST_OPSET + 1) if _run_converter(faulty, v, scratch))
    if enough := next(newer, None):
        return StepError(
            f"{what} needs opset {enough}, not {opset}", hint=f"Set `opset: {enough}`.", option="opset"
        )
    reason = _REASON.search(log)
    return StepError(
        f"paddle2onnx cannot convert {what}" + (f": {reason[1]}" if reason else ""),
        hint="Write that part with other ops, or use `outputs` to leave out the outputs that need it.",
    )
