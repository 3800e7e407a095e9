"""Chooses the method, applies it, and reports what it reached."""

import json
from collections import Counter
from typing import NamedTuple

import numpy as np
import onnx_ir as ir

from engine import Context, StepError
from steps.artifacts import OnnxModel
from steps.files.data_file import HubFile
from steps.lift.products import weight_of
from steps.model.tensor import Array
from steps.onnx.carried import CARRIED, carry_on
from steps.onnx.float16 import report_kept, to_float16
from steps.onnx.store import derive
from steps.onnx.values import constant
from steps.quant.groups import Group
from steps.quant.spikes import find_unsteady
from steps.quant.stored import write_plan
from steps.quantize.budget import meet_budget
from steps.quantize.exclusion import excluded
from steps.quantize.options import QuantizeOptions
from steps.quantize.planner import Assignment, Planner
from steps.quantize.subject import Subject, count_parameters, open_subject
from steps.samples.calibration import Samples, calibration_samples
from steps.sources.fetch.hub_data import fetch_file

# The oldest that have every operator written. QDQ needs 13 for a scale per channel.
_OPSETS = {"smooth": 11, "dynamic": 11, "static": 13}


class _Converted(NamedTuple):
    core: ir.Model
    parameters: float
    rounded: set[str]
    """The ids of the weights that are now integers."""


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
    subject = open_subject(model, _OPSETS[options.method], context, has_products=options.precision != "fp16")
    total = subject.parameters
    convert = _half if options.precision == "fp16" else _smooth if options.method == "smooth" else _stock
    core, quantized, rounded = convert(model, subject, options, context)
    if not quantized:
        raise StepError(
            "no weight was quantized",
            hint="quantize takes the constant float32 weights of MatMul, Gemm, Attention and Gather, "
            "and with `method: static` those of Conv. Check `exclude` and `min_cosine`, or remove the step.",
        )
    if rounded and subject.description.is_whole:
        _note_unsteady_spikes(model, subject, rounded, context)
    share = min(quantized / total, 1)  # fp16 counts a few constants of its own.
    context.findings.details |= {"precision": options.precision, "share_quantized": share}
    context.findings.summary = f"{options.precision}, {share:.1%} of the weights"
    context.progress("writing")
    return derive(model, core, context.out, step="quantize", precision=options.precision)


def _note_unsteady_spikes(model: OnnxModel, subject: Subject, rounded: set[str], context: Context) -> None:
    """They spoil a few rows in a hundred, which `validate` on a few dozen may not meet."""
    try:
        unsteady = find_unsteady(subject.description.encoders[0], model.info, model.tokenizer_folder)
    except StepError as error:
        context.note(f"It was not tried whether rounding moves this model's spikes: {error.message}")
        return
    if unsteady and unsteady.earlier_linears & rounded:
        context.note(
            f"{unsteady.reason} So a few texts will be far from fp32, even if validate meets none. "
            f"Adding `exclude: {json.dumps(unsteady.exclude)}` prevents that, and costs size and speed."
        )


def _smooth(model: OnnxModel, subject: Subject, options: QuantizeOptions, context: Context) -> _Converted:
    groups, _ = _chosen(subject, options, context)
    planner = Planner(subject, groups, _samples(model, options, context), context)
    assignment: Assignment = {
        group: options.precision if group.origin else "int8" for group in planner.groups
    }
    if options.min_cosine:
        assignment = meet_budget(planner, assignment, options.min_cosine, context)
    context.progress(f"rounding to {options.precision}")
    quantized = [group for group, precision in assignment.items() if precision != "fp32"]
    core = subject.build(plan := planner.plan(assignment))
    if subject.description.encoders and options.precision == "int8":  # For `compile`.
        carry_on(model, core, context.out)
        write_plan(plan, context.out / CARRIED)
    size = sum(subject.size(each) for group in quantized for each in group.weights.values())
    return _Converted(core, size, set(plan))


def _stock(model: OnnxModel, subject: Subject, options: QuantizeOptions, context: Context) -> _Converted:
    from steps.quantize.stock import quantize_dynamic, quantize_static  # A slow import that few builds need.

    groups, kernels = _chosen(subject, options, context)
    sizes = Counter({node: kernel.size for node, kernel in kernels.items()})
    for name, tensor in (each for group in groups for each in group.weights.items()):
        sizes[subject.nodes[name]] += round(subject.size(tensor))
    core, nodes = subject.float32.model, list(sizes)
    if options.method == "dynamic":
        result = quantize_dynamic(core, nodes, context)
    else:
        result = quantize_static(core, nodes, _samples(model, options, context), context)
    # That quantizer skips what it cannot handle without a word.
    skipped = {node.name for node in result.graph if any(v and v.is_initializer() for v in node.inputs[1:2])}
    size = sum(size for node, size in sizes.items() if node.name not in skipped)
    return _Converted(result, size, {name for group in groups for name in group.weights})


def _half(model: OnnxModel, subject: Subject, options: QuantizeOptions, context: Context) -> _Converted:
    core = subject.float32.model
    nodes = {node.name or "": node for node in core.graph} | subject.float32.nodes
    names = list(dict.fromkeys(nodes[name].name or "" for name in excluded(options.exclude, nodes, subject)))
    feeds = [batch.feeds for batch in _samples(model, options, context).batches]
    context.progress("measuring ranges")
    report_kept(to_float16(core, feeds, fp32_nodes=names), context)
    context.findings.details["excluded"] = names
    return _Converted(core, count_parameters(core.graph, ir.DataType.FLOAT16), set())


def _samples(model: OnnxModel, options: QuantizeOptions, context: Context) -> Samples:
    file = options.calibration
    if isinstance(file, HubFile):
        file = fetch_file(file, context.pin, context, "calibration")
    return calibration_samples(model, file, context)


def _chosen(
    subject: Subject, options: QuantizeOptions, context: Context
) -> tuple[list[Group], dict[ir.Node, Array]]:
    """The groups and the convolutions to quantize."""
    convolutions = (node for node in subject.float32.kept if node.op_type == "Conv")
    kernels = {node: kernel for node in convolutions if (kernel := constant(weight_of(node))) is not None}
    if kernels and options.method != "static":
        context.note("Convolutions stay in fp32. `method: static` quantizes them too.")
        kernels = {}
    names = [
        *(name for group in subject.groups for name in group.weights),
        *(node.name or "" for node in kernels),
    ]
    left_out = excluded(options.exclude, {name: subject.nodes[name] for name in names}, subject)
    context.findings.details["excluded"] = left_out
    for tensor in (tensor for group in subject.groups for tensor in group.weights.values()):
        if not np.isfinite(tensor.array).all():
            raise StepError(f'the weight "{tensor.name}" holds NaN or infinity', hint="Check the source.")
    kept = [
        {name: tensor for name, tensor in group.weights.items() if name not in left_out}
        for group in subject.groups
    ]
    groups = [
        Group(weights, group.origin) for weights, group in zip(kept, subject.groups, strict=True) if weights
    ]
    return groups, {node: kernel for node, kernel in kernels.items() if node.name not in left_out}
