"""The step from start to end."""

import onnx_ir as ir

from engine import Context, StepError
from steps.artifacts import ModelInfo, OnnxModel
from steps.fuse_transformer.check import APPROXIMATE, EXACT, NoCpuKernel, Snapshot, compare
from steps.fuse_transformer.encoders import fuse_encoders
from steps.fuse_transformer.options import OTHER_TYPES, FuseOptions
from steps.fuse_transformer.outcome import Outcome, count_ops, enforce, report
from steps.fuse_transformer.precision import halve
from steps.onnx.carried import carry
from steps.onnx.narrow import narrow_inputs
from steps.onnx.store import derive, read_core


def fuse(model: OnnxModel, options: FuseOptions, context: Context) -> OnnxModel:
    _refuse_unfit(model.info, options)
    core = read_core(model)
    source, ops_before = Snapshot(core, "the input model"), count_ops(core)

    context.progress("fusing")
    outcome = _fused(model, core, options, context)
    enforce(outcome, options, context)
    if options.input_int32:
        narrow_inputs(outcome.model)
    context.progress("comparing with the input model")
    tolerance = APPROXIMATE if options.fusions.enable_gelu_approximation else EXACT
    _check(source, outcome, tolerance, options, context)
    if options.float16:
        context.progress("converting to float16")
        halve(outcome.model, model, outcome.cases, options, context)
        _check(source, outcome, APPROXIMATE, options, context)

    report(outcome, ops_before, context)
    if outcome.description and outcome.layout and not options.float16:
        lifted_from = None if outcome.description.is_whole else model
        carry(outcome.model, context.out, outcome.layout, options.fusions.model_dump(), lifted_from)
    return derive(
        model,
        outcome.model,
        context.out,
        step="fuse_transformer",
        layout=outcome.layout,
        precision="fp16" if options.float16 else "fp32",
        use_gpu=options.use_gpu,
        external_data=options.save_as_external_data or model.info.external_data,
        external_threshold=options.size_threshold,
    )


def _refuse_unfit(info: ModelInfo, options: FuseOptions) -> None:
    if info.layout:
        raise StepError(
            f"the model is fused already, in the {info.layout} layout",
            hint="Use `from` to give this step the model from before that.",
        )
    if info.precision != "fp32":
        raise StepError(
            f"the model is {info.precision}, and only float32 layers can be fused",
            hint="Put fuse_transformer before quantize, or load the float32 file.",
        )
    if info.text and (options.input_int32 or not options.keep_io_types):
        option = "input_int32" if options.input_int32 else "keep_io_types"
        raise StepError(
            f"{option} changes the types of the token inputs, but the model takes text",
            hint="Put fuse_transformer before attach_tokenizer.",
            option=option,
        )


def _fused(model: OnnxModel, core: ir.Model, options: FuseOptions, context: Context) -> Outcome:
    # A checkpoint's model is described, even where onnxruntime's optimizer knows its type too.
    family = None if model.info.reference.get("kind") == "encoder" else model.info.encoder.family
    model_type = options.model_type or family or "bert"
    switch = "only_onnxruntime" if options.only_onnxruntime else options.fusions.needs_onnxruntime
    if model_type not in OTHER_TYPES and not switch:
        return fuse_encoders(model, core, options, context)
    if options.layout == "packed":
        raise StepError(
            f"the packed layout is for BERT-style encoders, but the model's config says {model_type}",
            hint="Remove layout, or set model_type: bert.",
            option="layout",
        )
    from steps.fuse_transformer.others import fuse_with_onnxruntime  # A slow import that few builds need.

    reason = f"model_type is {model_type}" if model_type in OTHER_TYPES else f"of {switch}"
    context.note(f"onnxruntime's own optimizer does the work, because {reason}.")
    native = model_type if model_type in (*OTHER_TYPES, "bert_tf", "bert_keras") else "bert"
    return fuse_with_onnxruntime(model, core, native, options, context)


def _check(
    source: Snapshot, outcome: Outcome, tolerance: float, options: FuseOptions, context: Context
) -> None:
    try:
        differences = compare(source, Snapshot(outcome.model, "the fused model"), outcome.cases, tolerance)
    except NoCpuKernel as error:
        if not options.use_gpu:
            raise StepError(error.message, hint="If it is meant for a GPU, set use_gpu: true.") from None
        context.note(f"Not compared with its input, since it needs a GPU: {error.message}")
        differences = {}
    else:
        for name in (value.name for value in outcome.model.graph.outputs if value.name not in differences):
            context.note(
                f'"{name}" was not compared: the input model gives no finite value for it on samples.'
            )
    context.findings.details["max_difference"] = max(differences.values(), default=None)
