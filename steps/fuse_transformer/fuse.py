"""The step from start to end."""

from engine import Context, StepError
from steps.artifacts import OnnxModel
from steps.common.graph.store import derive, read_core
from steps.fuse_transformer.check import APPROXIMATE, EXACT, Case, compare
from steps.fuse_transformer.encoders import fuse_encoders
from steps.fuse_transformer.options import FuseOptions
from steps.fuse_transformer.outcome import count_ops, cross_check, enforce


def fuse(model: OnnxModel, options: FuseOptions, context: Context) -> OnnxModel:
    _refuse_rewritten(model)
    fused, cases = _write(model, options, context)  # Returning frees the graph, before two sessions load.
    context.progress("comparing with the input model")
    tolerance = APPROXIMATE if options.float16 or options.fusions.enable_gelu_approximation else EXACT
    context.findings.details["max_difference"] = compare(model.core_path, fused.core_path, cases, tolerance)
    return fused


def _refuse_rewritten(model: OnnxModel) -> None:
    if model.info.layout:
        raise StepError(
            f"the model is fused already, in the {model.info.layout} layout",
            hint="Use `from` to give this step the model from before that.",
        )
    if model.info.precision != "fp32":
        raise StepError(
            f"the model is {model.info.precision}, and only float32 layers can be fused",
            hint="Put fuse_transformer before quantize.",
        )


def _write(model: OnnxModel, options: FuseOptions, context: Context) -> tuple[OnnxModel, list[Case]]:
    context.progress("recognising the layers")
    core = read_core(model)
    ops_before = count_ops(core)
    outcome = fuse_encoders(core, options, context)
    cross_check(outcome.sizes, options, model.info.encoder)
    enforce(outcome, options, context)

    core = outcome.model
    context.findings.summary = f"{outcome.fused} of {outcome.found} layers, {outcome.layout or 'unchanged'}"
    context.findings.details |= {
        "layout": outcome.layout,
        "layers_found": outcome.found,
        "layers_fused": outcome.fused,
        "layers_missed": list(map(str, outcome.misses)),
        "num_heads": max((size.heads for size in outcome.sizes), default=None),
        "hidden_size": max((size.hidden_size for size in outcome.sizes), default=None),
        "ops_before": ops_before,
        "ops_after": count_ops(core),
    }
    fused = derive(
        model, core, context.out, step="fuse_transformer", layout=outcome.layout, use_gpu=options.use_gpu
    )
    return fused, outcome.cases
