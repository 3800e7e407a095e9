"""Lowers the description and the plan that the model carries, and builds the libraries."""

from collections.abc import Callable
from pathlib import Path

from engine import Context, StepError, link
from steps.artifacts import ModelInfo, OnnxModel
from steps.backends.shared.lower import lower
from steps.kernels.trust import build_and_remember
from steps.lift.hidden_weights import expose_weights
from steps.lift.recall import recall
from steps.onnx.carried import CARRIED
from steps.onnx.description import FUSED_OPSET, Description
from steps.onnx.session import RUNTIME_ERRORS, open_session
from steps.onnx.store import derive, read_core
from steps.quant.plan import QuantPlan
from steps.quant.stored import read_plan
from steps.targets import TARGETS, Target, library_name, this_machine


def run(model: OnnxModel, targets: list[Target], context: Context) -> OnnxModel:
    _refuse_unfit(model.info)
    description, plan = _carried(model)
    # All of them: this machine must run the model too, and the artifact must not depend on which it is.
    for target in TARGETS:
        context.progress(f"building the kernels for {target}")
        built = context.memo("kernels", {"target": target}, _builder(target))
        link(built / library_name(target), context.out / library_name(target))

    context.progress("laying out the weights")
    core = lower(description, "native", plan).model
    result = derive(model, core, context.out, step="compile", layout="native", kernels=targets)
    try:
        open_session(result.core_path, library=result.library, threads=1, quiet=True)
    except RUNTIME_ERRORS as error:
        hint = "Release the model from quantize. docs/compile.md gives the limits of the kernels."
        raise StepError(f"the kernels do not take this model: {error}", hint=hint) from None

    blocks = [block for encoder in description.encoders for block in encoder.blocks]
    in_float32 = [linear.id for block in blocks for linear in block.linears if linear.id not in plan]
    if model.info.encoder.layers not in (None, len(blocks)):
        context.note(
            f"Only {len(blocks)} of the {model.info.encoder.layers} layers were recognised and compiled."
        )
    context.findings.summary = f"{len(blocks)} layers, for {' and '.join(targets)}"
    context.findings.details = {"layers": len(blocks), "targets": targets, "in_float32": in_float32}
    return result


def _builder(target: Target) -> Callable[[Path], None]:
    def build(folder: Path) -> None:
        build_and_remember(target, folder / library_name(target))

    return build


def _refuse_unfit(info: ModelInfo) -> None:
    if this_machine() not in TARGETS:
        raise StepError(
            f"the kernels do not run on {this_machine()}, so the model could not be checked here",
            hint=f"Build on {' or '.join(TARGETS)}, or remove the step.",
        )
    if info.kernels:
        raise StepError("the model is compiled already", hint="List all machines in one step's `targets`.")
    if info.precision != "int8":
        raise StepError(
            f"the model is {info.precision}, and only int8 can be compiled",
            hint="Put compile after a quantize step with `precision: int8`.",
        )
    if info.use_gpu:
        raise StepError("the model was fused for a GPU, and the kernels are for CPUs", hint="Remove use_gpu.")


def _carried(model: OnnxModel) -> tuple[Description, QuantPlan]:
    plan = read_plan(model.folder / CARRIED)
    recalled = plan is not None and recall(model, read_core(model), lambda _: None, min_opset=FUSED_OPSET)
    if plan is None or not recalled or not recalled[0].encoders:
        raise StepError(
            "the model's layers are not known, so they cannot be compiled",
            hint="compile needs fuse_transformer to have recognised them, without opt_level, and quantize's "
            "default method. No step after those may change the graph, except attach_tokenizer.",
        )
    expose_weights(recalled[0].host)
    return recalled[0], plan
