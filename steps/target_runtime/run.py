"""Fits a model to the declared runtime, and reports what that took."""

from onnx_ir.passes.common import InlinePass

from engine import Context
from steps.artifacts import ModelInfo, OnnxModel
from steps.onnx import files
from steps.onnx.store import derive, read_core
from steps.target_runtime.check import check_same
from steps.target_runtime.fit import fit, lowest_ir_version, oldest_extensions, opset_floor
from steps.target_runtime.refusal import refusal
from steps.target_runtime.rewrites import replace_nodes, set_versions
from steps.target_runtime.runtimes import runtime
from steps.target_runtime.uses import read_uses


def run(model: OnnxModel, declared: str, context: Context) -> OnnxModel:
    context.progress("reading the graph")
    target, core = runtime(declared), read_core(model)
    tokenizer = files.load(model.tokenizer_graph_path) if model.info.text else None
    graphs = [core, tokenizer] if tokenizer else [core]
    InlinePass()(core)
    replaced = replace_nodes(core, target)

    uses = [use for graph in graphs for use in read_uses(graph)]
    fitted = fit(uses, target, opset_floor(core, tokenizer))
    if fitted.lacks:
        raise refusal(model, uses, fitted.lacks, target)
    ir_version = lowest_ir_version(uses, fitted.opsets)
    for graph in graphs:
        set_versions(graph, ir_version, fitted.opsets, target)

    oldest = {"onnxruntime": declared}
    if extensions := oldest_extensions(uses):
        oldest["onnxruntime-extensions"] = extensions
    context.progress("writing")
    result = derive(
        model, core, context.out, tokenizer=tokenizer, step="target_runtime", oldest_runtime=oldest
    )
    context.progress("comparing it with its input")
    compared = check_same(model, result, context)

    for change, count in replaced.items():
        context.note(f"For onnxruntime {target.version}: {change} ({count} of them).")
    if model.info.use_gpu:
        context.note(f"Only the CPU kernels of onnxruntime {target.version} were checked, not a GPU's.")
    packages = ", ".join(f"{package} {version}" for package, version in oldest.items())
    context.findings.summary = f"{packages}; IR {ir_version}, opset {fitted.opsets['']}"
    context.findings.details = {
        "oldest": oldest,
        "before": _versions(model.info),
        "after": _versions(result.info),
        "replaced": dict(replaced),
        "compared": compared,
    }
    return result


def _versions(info: ModelInfo) -> dict[str, object]:
    return info.model_dump(include={"ir_version", "opsets"})
