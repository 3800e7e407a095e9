"""Says what the declared runtime lacks, which version first has it, and what to change."""

from engine import StepError
from steps.artifacts import OnnxModel
from steps.onnx import files
from steps.target_runtime.fit import first_runtime
from steps.target_runtime.runtimes import Runtime, all_runtimes
from steps.target_runtime.uses import Use, read_uses

_REMEDIES = {
    "load": "export the source again with an older opset or without fused operators",
    "export": "give export an older `opset`",
    "fuse_transformer": "give fuse_transformer another `layout`",
    "attach_tokenizer": "leave out attach_tokenizer, and tokenize in the application",
    "quantize": "give quantize another `precision` or `method`",
}


def refusal(model: OnnxModel, uses: list[Use], lacks: dict[Use, str], runtime: Runtime) -> StepError:
    lines = []
    for missing in dict.fromkeys(lacks.values()):
        nodes = [use for use in uses if lacks.get(use) == missing]
        first = first_runtime(nodes, after=runtime)
        since = f"first in {first.version}" if first else f"on no CPU up to {all_runtimes()[-1].version}"
        more = f" and {len(nodes) - 1} more" if len(nodes) > 1 else ""
        lines.append(f'{missing} ({since}; node "{nodes[0].node}"{more})')
    remedies = [_REMEDIES.get(step, f"change the step {step}") for step in _authors(model, list(lacks))]
    if enough := first_runtime(list(lacks), after=runtime):
        remedies.insert(0, f"declare onnxruntime {enough.version}")
    advice = ", or ".join(remedies or ["remove this step"])
    return StepError(
        f"onnxruntime {runtime.version} lacks {', and '.join(lines)}",
        hint=f"{advice[0].upper()}{advice[1:]}.",
        option="onnxruntime",
    )


def _authors(model: OnnxModel, uses: list[Use]) -> list[str]:
    """The steps that first wrote such nodes."""
    authors, unexplained = [], set(uses)
    for stage in (*model.stages, model):
        if unexplained and (found := unexplained.intersection(read_uses(files.load(stage.path)))):
            authors.append(stage.info.step)
            unexplained -= found
    return authors
