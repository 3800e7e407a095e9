"""The `export` step."""

import gc

from engine import Context, link, step
from steps.artifacts import Checkpoint, OnnxModel, Program
from steps.export.options import ExportOptions


@step(
    tools=[
        "jinja2",
        "ml-dtypes",
        "numpy",
        "onnx",
        "onnx-ir",
        "onnxruntime",
        "onnxruntime-extensions",
        "paddle2onnx",
        "paddlepaddle",
        "protobuf",
        "safetensors",
        "threadpoolctl",
        "tokenizers",
    ],
    preload=["steps.export.write", "steps.export.encoder"],
    writes_once=True,
)
def export(model: Checkpoint | Program, options: ExportOptions, context: Context) -> OnnxModel:
    """Convert a checkpoint or a Paddle inference program to ONNX, and check that it answers alike."""
    from steps.checkpoint.store import is_encoder, read_remarks
    from steps.export.write import write_checked
    from steps.sources.paddle.runtime import ignore_paddle_flags
    from steps.tasks import task_named

    ignore_paddle_flags()
    exported = OnnxModel(context.out)
    link(model.folder, exported.source_folder)
    if (model.folder / "tokenizer").exists():
        link(model.folder / "tokenizer", exported.tokenizer_folder)
    if isinstance(model, Checkpoint) and is_encoder(model.folder):
        from steps.export.encoder import draft_encoder

        draft = draft_encoder(model.folder, options, context)
    else:
        from steps.export.build import draft_model
        from steps.export.prepare import prepare

        draft = draft_model(prepare(model, options, context), options, context)
    remarks = read_remarks(model.folder)
    activation = remarks.activation if task_named(draft.info.task).has_problem_type else None
    info = draft.info.model_copy(update={"license": remarks.license, "activation": activation})
    gc.collect()  # Paddle's copy of the weights goes before onnxruntime makes its own.
    return write_checked(draft._replace(info=info), context)
