"""The `export` step."""

from engine import Context, link, step
from steps.artifacts import Checkpoint, OnnxModel, Program
from steps.export.options import ExportOptions


@step(tools=["numpy", "onnx", "onnx-ir", "onnxruntime", "paddle2onnx", "paddlepaddle", "safetensors"])
def export(model: Checkpoint | Program, options: ExportOptions, context: Context) -> OnnxModel:
    """Convert a checkpoint or a Paddle inference program to ONNX, and check the result against Paddle."""
    from steps.export.build import build_model
    from steps.export.prepare import prepare

    exported = OnnxModel(context.out)
    link(model.folder, exported.source_folder)
    if (model.folder / "tokenizer").exists():
        link(model.folder / "tokenizer", exported.tokenizer_folder)
    return build_model(prepare(model, options, context), options, context)
