"""The gate between a model and its release."""

from engine import Context, link, step
from steps.artifacts import OnnxModel
from steps.validate.options import ValidateOptions


@step(
    tools=[
        "numpy",
        "onnxruntime",
        "onnxruntime-extensions",
        "onnxruntime-gpu",
        "paddlepaddle",
        "protobuf",
        "safetensors",
        "tokenizers",
    ],
    host_bound=lambda options: options.max_latency_ms is not None,
    exclusive=True,
)
def validate(model: OnnxModel, options: ValidateOptions, context: Context) -> OnnxModel:
    """Compare the model with its source, and stop the release unless it answers alike.

    Also checks that its outputs are finite, that it runs on any batch shape, and that a row's answer does
    not depend on its batch. The model is passed on unchanged.
    """
    from steps.validate.judge import judge

    judge(model, options, context)
    link(model.folder, context.out)
    return OnnxModel(context.out)
