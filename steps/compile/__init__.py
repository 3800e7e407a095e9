"""The `compile` step."""

from pydantic import Field

from engine import Context, Options, step
from steps.artifacts import OnnxModel
from steps.targets import Target


class CompileOptions(Options):
    targets: list[Target] = Field(
        ["linux-x86_64"], min_length=1, examples=[["linux-x86_64", "linux-aarch64"]]
    )
    """The machines whose libraries go into the release."""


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
        "ziglang",
    ],
    preload=["steps.compile.run"],
)
def compile(model: OnnxModel, options: CompileOptions, context: Context) -> OnnxModel:
    """Run an int8 model's layers as one native operator: the fastest model, with a library beside it."""
    from steps.compile.run import run

    return run(model, sorted(set(options.targets)), context)
