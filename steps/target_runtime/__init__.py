"""The `target_runtime` step."""

from pydantic import Field, field_validator

from engine import Context, Options, step
from steps.artifacts import OnnxModel
from steps.target_runtime.versions import check_version


class TargetRuntimeOptions(Options):
    onnxruntime: str = Field(examples=["1.17"])
    """The oldest onnxruntime that the model must run in, such as `1.17` or `1.17.3`."""

    _known = field_validator("onnxruntime")(check_version)


@step(
    tools=[
        "numpy",
        "onnx",
        "onnx-ir",
        "onnxruntime",
        "onnxruntime-extensions",
        "protobuf",
        "safetensors",
        "tokenizers",
    ],
    preload=["steps.target_runtime.run"],
)
def target_runtime(model: OnnxModel, options: TargetRuntimeOptions, context: Context) -> OnnxModel:
    """Fit the model to an older onnxruntime, and refuse what that lacks. Put it just before `validate`."""
    from steps.target_runtime.run import run

    return run(model, options.onnxruntime, context)
