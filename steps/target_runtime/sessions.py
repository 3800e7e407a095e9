"""Opens a model in the installed onnxruntime as it is written, with no optimisation."""

from pathlib import Path

import onnxruntime
import onnxruntime_extensions

_FATAL = 4


def open_plainly(model: Path | bytes) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = _FATAL
    options.register_custom_ops_library(onnxruntime_extensions.get_library_path())
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
