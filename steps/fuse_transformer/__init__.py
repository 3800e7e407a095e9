"""The `fuse_transformer` step."""

from engine import Context, step
from steps.artifacts import OnnxModel
from steps.fuse_transformer.options import FuseOptions


@step(
    tools=[
        "numpy",
        "onnx",
        "onnx-ir",
        "onnxruntime",
        "onnxruntime-extensions",
        "protobuf",
        "safetensors",
        "sympy",
        "tokenizers",
    ],
    preload=["steps.fuse_transformer.fuse"],
    writes_once=True,
)
def fuse_transformer(model: OnnxModel, options: FuseOptions, context: Context) -> OnnxModel:
    """Rewrite each encoder layer with faster operators, and check that the outputs stay the same."""
    from steps.fuse_transformer.fuse import fuse

    return fuse(model, options, context)
