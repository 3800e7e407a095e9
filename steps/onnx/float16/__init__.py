"""Converts a graph to float16, but for what would overflow on the samples given."""

from collections.abc import Collection

import onnx_ir as ir

from engine import Context, StepError
from steps.model.tensor import Tensors
from steps.onnx.builder import Builder
from steps.onnx.float16.constants import make_constants_safe
from steps.onnx.float16.ranges import measure_ranges
from steps.onnx.float16.schemas import half_inputs
from steps.onnx.normalize import tidy
from steps.onnx.values import constant, operands, weighted_values

_FLOAT, _HALF = ir.DataType.FLOAT, ir.DataType.FLOAT16
# Half of float16's largest number, as room for inputs unlike the samples; and its smallest at full precision.
_LARGEST, _SMALLEST = 2.0**15, 2.0**-14


def to_float16(
    model: ir.Model,
    samples: list[Tensors],
    *,
    keep_io_types: bool = True,
    fp32_ops: Collection[str] = (),
    fp32_nodes: Collection[str] = (),
) -> list[str]:
    """Convert a normalised model in place. Returns the nodes that stay in float32 for their range.

    Only what depends on weights is converted. Arithmetic on masks, positions and shapes needs every digit.
    """
    graph, builder = model.graph, Builder(model).within("float16")
    guards = make_constants_safe(graph, builder)
    ranges = measure_ranges(model, samples)
    unsafe = {
        v for v, top in ranges.items() if v not in guards and not (top == 0 or _SMALLEST <= top <= _LARGEST)
    }
    # A subgraph reads the values around it by name, so no Cast can stand between.
    captured = {value for node in graph for value in operands(node) if value not in node.inputs}
    weighted = weighted_values(graph)

    halved: dict[ir.Node, list[bool]] = {}
    out_of_range = []
    for node in graph:
        if node.op_type in fp32_ops or node.name in fp32_nodes or captured.intersection(node.outputs):
            continue
        if not any(value in weighted and value in ranges for value in node.inputs if value is not None):
            continue
        if unsafe.intersection([*node.inputs, *node.outputs]):
            out_of_range += [node.name or node.op_type] if node.op_type != "Shape" else []
        elif accepted := half_inputs(model, node, floats=ranges):
            halved[node] = accepted

    floats = [value for value in (*graph.inputs, *graph.outputs) if value in ranges]
    if not keep_io_types and (wide := [value for value in floats if ranges[value] > _LARGEST]):
        raise StepError(
            f'"{wide[0].name}" reaches {ranges[wide[0]]:.3g}, which is too large for float16',
            hint="Leave keep_io_types at true.",
            option="keep_io_types",
        )
    _retype(graph, builder, halved, set(ranges), _FLOAT if keep_io_types else _HALF)
    tidy(model)
    return out_of_range


def report_kept(kept: list[str], context: Context) -> None:
    context.findings.details["kept_in_float32"] = kept
    if kept:
        context.note(f"{len(kept)} nodes stay in float32, as their values do not fit float16: {kept[0]}, ...")


def _retype(
    graph: ir.Graph,
    builder: Builder,
    halved: dict[ir.Node, list[bool]],
    floats: set[ir.Value],
    io: ir.DataType,
) -> None:
    types = dict.fromkeys(floats, _FLOAT)
    types |= {value: io for value in graph.inputs if value in floats}
    types |= {value: _HALF for node in halved for value in node.outputs if value in floats}
    converted: dict[ir.Value, ir.Value] = {}

    def as_type(value: ir.Value, wanted: ir.DataType) -> ir.Value:
        if types[value] == wanted:
            return value
        if value not in converted:
            if (array := constant(value)) is not None:
                converted[value] = builder.constant(value.name or "", array.astype(wanted.numpy()))
            else:
                converted[value] = builder.op("Cast", value, to=wanted)
        return converted[value]

    for node in list(graph):
        for index, value in enumerate(node.inputs):
            if value in floats and value is not None and node.op_type != "Shape":
                takes_half = node in halved and halved[node][index]
                node.replace_input_with(index, as_type(value, _HALF if takes_half else _FLOAT))
        if node in halved and node.op_type == "Cast" and node.outputs[0] in floats:
            node.attributes["to"] = ir.AttrInt64("to", _HALF)
    for value, dtype in types.items():
        value.type = ir.TensorType(dtype)
    for index, value in enumerate(graph.outputs):
        if value in floats and types[value] != io:
            cast = builder.op("Cast", value, to=io)
            value.name, cast.name = cast.name, value.name
            cast.dtype, cast.shape = io, value.shape
            graph.outputs[index] = cast
