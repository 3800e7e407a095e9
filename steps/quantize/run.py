"""Chooses the method, applies it, and reports what it reached."""

import numpy as np
import onnx_ir as ir

from engine import Context, StepError
from steps.artifacts import OnnxModel
from steps.onnx.float16 import report_kept, to_float16
from steps.onnx.normalize import normalize
from steps.onnx.store import derive, read_core
from steps.quantize.budget import meet_budget
from steps.quantize.exclusion import excluded_nodes
from steps.quantize.folding import fold_attention_smoothing
from steps.quantize.lowering import expose_weights
from steps.quantize.options import QuantizeOptions
from steps.quantize.quantizer import Assignment, Quantizer
from steps.quantize.weights import Kernel, Linear, Weight, count_parameters, find_weights
from steps.samples.calibration import calibration_samples

# The oldest that have every operator written. QDQ needs 13 for a scale per channel.
_OPSETS = {"smooth": 11, "dynamic": 11, "static": 13}


def run(model: OnnxModel, options: QuantizeOptions, context: Context) -> OnnxModel:
    if model.info.precision != "fp32":
        raise StepError(
            f"the model is {model.info.precision} already",
            hint="Quantize the fp32 model: name its step in `from`.",
        )
    if model.info.use_gpu and options.precision == "int8" and options.method != "static":
        context.note(
            "The model was fused for a GPU, but onnxruntime computes these int8 products on the CPU."
        )
    context.progress("reading the graph")
    core, needed = read_core(model), _OPSETS[options.method]
    if (opset := core.opset_imports.get("", needed)) < needed:
        context.note(f"The opset is raised from {opset} to {needed}, which quantizing needs.")
    core = normalize(core, min_opset=needed)
    total = count_parameters(core.graph)
    convert = _half if options.precision == "fp16" else _smooth if options.method == "smooth" else _stock
    core, quantized = convert(model, core, options, context)
    if not quantized:
        raise StepError(
            "no weight was quantized",
            hint="quantize takes the constant float32 weights of MatMul, Gemm, Attention and Gather, "
            "and with `method: static` those of Conv. Check `exclude` and `min_cosine`, or remove the step.",
        )
    share = min(quantized / total, 1)  # fp16 counts a few constants of its own.
    context.findings.details |= {"precision": options.precision, "share_quantized": share}
    context.findings.summary = f"{options.precision}, {share:.1%} of the weights"
    context.progress("writing")
    return derive(model, core, context.out, step="quantize", precision=options.precision)


def _smooth(
    model: OnnxModel, core: ir.Model, options: QuantizeOptions, context: Context
) -> tuple[ir.Model, float]:
    weights = _chosen_weights(core, options, context)
    samples = calibration_samples(model, options.calibration, context)
    quantizer = Quantizer(core, weights, samples, context)
    assignment: Assignment = {
        group: options.precision if isinstance(group[0], Linear) else "int8" for group in quantizer.groups
    }
    if options.min_cosine:
        assignment = meet_budget(quantizer, assignment, options.min_cosine, context)
    quantized = [weight for group, precision in assignment.items() if precision != "fp32" for weight in group]
    result = quantizer.build(assignment)
    if model.info.layout == "packed":
        fold_attention_smoothing(result)
    return result, sum(map(_size, quantized))


def _stock(
    model: OnnxModel, core: ir.Model, options: QuantizeOptions, context: Context
) -> tuple[ir.Model, float]:
    from steps.quantize.stock import quantize_dynamic, quantize_static  # A slow import that few builds need.

    weights = _chosen_weights(core, options, context)
    sizes = {weight.name: _size(weight) for weight in weights}
    if options.method == "dynamic":
        result = quantize_dynamic(core, weights, context)
    else:
        result = quantize_static(
            core, weights, calibration_samples(model, options.calibration, context), context
        )
    # That quantizer skips what it cannot handle without a word.
    skipped = {node.name for node in result.graph if any(v and v.is_initializer() for v in node.inputs[1:2])}
    return result, sum(size for name, size in sizes.items() if name not in skipped)


def _half(
    model: OnnxModel, core: ir.Model, options: QuantizeOptions, context: Context
) -> tuple[ir.Model, float]:
    excluded = excluded_nodes(core.graph, options.exclude, list(core.graph))
    names = [node.name or "" for node in core.graph if node in excluded]
    feeds = [batch.feeds for batch in calibration_samples(model, options.calibration, context).batches]
    context.progress("measuring ranges")
    report_kept(to_float16(core, feeds, fp32_nodes=names), context)
    context.findings.details["excluded"] = names
    return core, count_parameters(core.graph, ir.DataType.FLOAT16)


def _chosen_weights(core: ir.Model, options: QuantizeOptions, context: Context) -> list[Weight]:
    expose_weights(core)
    weights = find_weights(core.graph)
    if options.method != "static" and any(isinstance(weight, Kernel) for weight in weights):
        context.note("Convolutions stay in fp32. `method: static` quantizes them too.")
        weights = [weight for weight in weights if not isinstance(weight, Kernel)]
    excluded = excluded_nodes(core.graph, options.exclude, [weight.node for weight in weights])
    context.findings.details["excluded"] = [weight.name for weight in weights if weight.node in excluded]
    for weight in weights:
        if not np.isfinite(weight.matrix).all():
            raise StepError(
                f'the weight "{weight.value.name}" holds NaN or infinity', hint="Check the source."
            )
    return [weight for weight in weights if weight.node not in excluded]


def _size(weight: Weight) -> float:
    """Nodes that read one matrix count for a part each, since some of them may stay in fp32."""
    return weight.matrix.size / len(weight.value.uses())
