"""Puts the source's tokenizer inside the model."""

from engine import Context, step
from steps.artifacts import OnnxModel
from steps.attach_tokenizer.options import AttachTokenizerOptions


@step(
    tools=[
        "jinja2",
        "numpy",
        "onnx",
        "onnx-ir",
        "onnxruntime",
        "onnxruntime-extensions",
        "protobuf",
        "safetensors",
        "tokenizers",
    ],
    preload=["steps.attach_tokenizer.attach"],
    writes_once=True,
)
def attach_tokenizer(model: OnnxModel, options: AttachTokenizerOptions, context: Context) -> OnnxModel:
    """Put the source's tokenizer inside the graph, so that the model takes strings."""
    from steps.attach_tokenizer.attach import attach

    return attach(model, options, context)
