"""Changes the type of a model's inputs."""

import onnx_ir as ir

from engine import StepError
from steps.onnx.builder import Builder
from steps.onnx.normalize import tidy


def narrow_inputs(core: ir.Model) -> None:
    """Take int32 for each int64 input. A Cast to int32 needs no widening before it."""
    builder = Builder(core).within("inputs")
    narrowed = [value for value in core.graph.inputs if value.dtype == ir.DataType.INT64]
    if not narrowed:
        raise StepError("the model has no int64 input", hint="Remove input_int32.", option="input_int32")
    for value in narrowed:
        uses = [(node, index) for node, index in value.uses() if node.op_type not in ("Cast", "Shape")]
        widened = builder.op("Cast", value, to=ir.DataType.INT64)
        for node, index in uses:
            node.replace_input_with(index, widened)
        value.type = ir.TensorType(ir.DataType.INT32)
    tidy(core)
