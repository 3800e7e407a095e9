"""`opt_level`: the optimisations that onnxruntime makes while loading a model, saved into its file."""

import tempfile
from pathlib import Path

import onnxruntime

from engine import StepError
from steps.onnx.session import RUNTIME_ERRORS

_LEVELS = {1: "ORT_ENABLE_BASIC", 2: "ORT_ENABLE_EXTENDED", 99: "ORT_ENABLE_ALL"}
# The first picks a block size for this machine's CPU, which would tie the file to it.
_NEVER = ["NchwcTransformer", "ConstantSharing"]
# These hide the patterns that fusing and quantizing look for.
_HIDE_PATTERNS = [
    "MatMulScaleFusion",
    "MatMulAddFusion",
    "MatmulTransposeFusion",
    "GemmActivationFusion",
    "BiasSoftmaxFusion",
]


def optimise(source: Path, level: int, scratch: Path, *, keep_patterns: bool) -> Path:
    """The optimised copy of `source`, which may be over 2 GB."""
    target = Path(tempfile.mkdtemp(dir=scratch)) / "model.onnx"
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = getattr(onnxruntime.GraphOptimizationLevel, _LEVELS[level])
    options.optimized_model_filepath = str(target)
    options.log_severity_level = 3
    options.add_session_config_entry("session.optimized_model_external_initializers_file_name", "weights")
    options.add_session_config_entry("session.disable_prepacking", "1")
    disabled = _NEVER + (_HIDE_PATTERNS if keep_patterns else [])
    try:
        onnxruntime.InferenceSession(source, options, ["CPUExecutionProvider"], disabled_optimizers=disabled)
    except RUNTIME_ERRORS as error:
        raise StepError(f"onnxruntime cannot optimise the model: {error}", option="opt_level") from None
    return target
