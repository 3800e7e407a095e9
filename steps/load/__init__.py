"""The `load` step."""

from dataclasses import replace
from pathlib import Path
from typing import get_args

from engine import Artifact, Context, StepError, step
from steps.artifacts import Checkpoint, OnnxModel, Program
from steps.checkpoint.store import read_config, write_config, write_remarks
from steps.files.text_files import read_json
from steps.load.companions import remarks
from steps.load.detect import Found, ProgramFormat
from steps.load.needed import Needed
from steps.load.options import LoadOptions
from steps.load.source import copy_tokenizer, open_model, pin_sources
from steps.sources import checkpoints
from steps.sources.checkpoints.adapter_config import ADAPTER_FOLDER
from steps.sources.fetch.files import Files, files_beside, folder_files
from steps.text.files import CONFIG_FILE, record_library


def _kind(format: str) -> type[Artifact]:
    if format == "onnx":
        return OnnxModel
    return Program if format in get_args(ProgramFormat) else Checkpoint


def _gives(options: LoadOptions) -> tuple[type[Artifact], ...]:
    """What the options and a local source's file names tell, with no download or unpacking."""
    if options.layer or options.format:
        return (_kind(options.format or "layer"),)
    if options.base or options.local_adapter():
        return (Checkpoint,)
    if (options.file or str(options.source)).lower().endswith(".onnx"):
        return (OnnxModel,)
    if isinstance(options.source, Path) and options.file is None:
        files = (folder_files if options.source.is_dir() else files_beside)(options.source)
        try:
            return (_kind(options.model_in(files).kind),)
        except StepError:  # An archive, or a fault that the step will report.
            pass
    return Checkpoint, Program, OnnxModel


@step(
    tools=[
        "ml-dtypes",
        "numpy",
        "onnx",
        "onnx-ir",
        "onnxruntime",
        "onnxruntime-extensions",
        "paddlepaddle",
        "protobuf",
        "PyYAML",
        "safetensors",
        "tokenizers",
    ],
    gives=_gives,
    pin=pin_sources,
    preload=["steps.sources.checkpoints.convert"],
    writes_once=True,
)
def load(options: LoadOptions, context: Context) -> Checkpoint | Program | OnnxModel:
    """Read a checkpoint, a Paddle inference program, your own Paddle layer or an ONNX file."""
    files, adapter = open_model(options, context)
    found = options.model_in(files)
    if options.roles and found.kind != "onnx":
        raise StepError(
            "`roles` of load applies only to an ONNX file",
            hint="For a program or your own layer, give `roles` to export. A checkpoint needs none.",
            option="roles",
        )
    if files.named is None and "/" in found.main:
        context.note(f"the model is taken from {found.main}; `file` can name another")
    needed = options.needed(files, found)
    needed = replace(needed, names=[*needed.names, *adapter])
    folder = files.fetch_all(needed.names)
    try:
        copy_tokenizer(files, needed.tokenizer, options, context)
        return _read(files, folder, needed, found, options, context)
    except StepError as error:
        # The user knows the source by its own name, not by the folder that it was fetched or unpacked into.
        message = error.message.replace(f"/{ADAPTER_FOLDER}", "").replace(str(folder), files.label)
        hint = error.hint and error.hint.replace(str(folder), files.label)
        raise StepError(message, hint=hint, option=error.option) from None


def _read(
    files: Files, folder: Path, needed: Needed, found: Found, options: LoadOptions, context: Context
) -> Checkpoint | Program | OnnxModel:
    if found.kind == "checkpoint":
        checkpoints.read_checkpoint(
            folder,
            context,
            format=options.format,  # type: ignore[arg-type]
            names=needed.names,
            file=files.named,
            config=options.config,
        )
        write_remarks(context.out, remarks(needed.companions, folder, read_config(context.out), context.note))
        return Checkpoint(context.out)

    config_path = options.config or (folder / needed.config if needed.config else None)
    config = read_json(config_path) if config_path else {}
    stated = remarks(needed.companions, folder, config, context.note)
    if found.kind == "onnx":
        from steps.load.onnx_file import read_onnx

        return read_onnx(files, found.main, needed.external_data, config, stated, options.roles, context)

    write_config(context.out, config)
    if CONFIG_FILE in needed.tokenizer and not options.tokenizer:  # ERNIE's own code writes none.
        record_library(context.out / "tokenizer", "paddlenlp")
    write_remarks(context.out, stated)
    if options.layer:
        from steps.load.layer import read_layer

        return read_layer(folder / found.main, options.layer, context)

    from steps.load.program import read_program

    return read_program(folder, found, context)
