"""`float16` and `input_int32`: the changes of type that follow fusing."""

import difflib

import onnx_ir as ir

from engine import Context, StepError, did_you_mean
from steps.artifacts import OnnxModel
from steps.fuse_transformer.check import Case
from steps.fuse_transformer.options import FuseOptions
from steps.onnx.builder import Builder
from steps.onnx.float16 import report_kept, to_float16
from steps.onnx.normalize import tidy
from steps.onnx.session import Tensors
from steps.onnx.values import element_type
from steps.samples import builtin_texts
from steps.samples.batches import reads_text, text_batches


def halve(
    core: ir.Model, source: OnnxModel, cases: list[Case], options: FuseOptions, context: Context
) -> None:
    ops, nodes = options.force_fp32_ops or [], options.force_fp32_nodes or []
    names = [node.name or "" for node in core.graph]
    for name in nodes:
        if name not in names:
            closest = difflib.get_close_matches(name, names, n=3, cutoff=0)
            raise StepError(
                f'the fused graph has no node "{name}"',
                hint=f"{did_you_mean(name, closest)} Fusing gives a layer's nodes new names.",
                option="force_fp32_nodes",
            )
    if absent := [op for op in ops if all(node.op_type != op for node in core.graph)]:
        context.note(
            f"force_fp32_ops names operators that the fused graph does not have: {', '.join(absent)}."
        )
    types = {value.name: element_type(value) for value in core.graph.inputs}
    samples = [
        {name: array.astype(types[name]) for name, array in feeds.items()}
        for feeds in (*(case.feeds for case in cases), *_text_samples(source))
    ]
    kept = to_float16(core, samples, keep_io_types=options.keep_io_types, fp32_ops=ops, fp32_nodes=nodes)
    report_kept(kept, context)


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


def _text_samples(model: OnnxModel) -> list[Tensors]:
    """Real text brings out outliers, at separators and full stops, that random ids do not."""
    if not reads_text(model):
        return []
    data = builtin_texts("calibration", model.info)
    return list(text_batches(model, data, range(len(data.texts))))
