"""The `quantize` step."""

from engine import Context, step
from steps.artifacts import OnnxModel
from steps.quantize.options import QuantizeOptions


@step(
    tools=[
        "numpy",
        "onnx",
        "onnx-ir",
        "onnxruntime",
        "onnxruntime-extensions",
        "protobuf",
        "safetensors",
        "threadpoolctl",
        "tokenizers",
    ]
)
def quantize(model: OnnxModel, options: QuantizeOptions, context: Context) -> OnnxModel:
    """Store the weights in fewer bits, and compute with them so: a smaller and faster model."""
    from steps.quantize.run import run

    return run(model, options, context)
