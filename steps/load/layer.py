"""Reads the user's own layer: its code and its weights. The code first runs in `export`."""

import ast
from pathlib import Path

from engine import Context, StepError
from steps.artifacts import Checkpoint
from steps.load.options import LayerCode
from steps.sources.checkpoints.pdparams import read_pdparams
from steps.sources.checkpoints.safetensors_file import read_safetensors
from steps.sources.paddle.user_layer import write_layer


def read_layer(weights_path: Path, layer: LayerCode, context: Context) -> Checkpoint:
    try:
        code = layer.file.read_bytes()
        ast.parse(code)
    except OSError as error:
        raise StepError(f"cannot read {layer.file}: {error.strerror}", option="layer") from None
    except (SyntaxError, ValueError) as error:
        raise StepError(f"{layer.file} is not valid Python: {error}", option="layer") from None
    weights = (read_pdparams if weights_path.suffix == ".pdparams" else read_safetensors)(weights_path)
    write_layer(code, layer.factory, weights, context.out)
    context.findings.summary = f"layer {layer.factory}, {len(weights)} tensors"
    context.findings.details.update(format="layer", tensors=len(weights))
    return Checkpoint(context.out)
