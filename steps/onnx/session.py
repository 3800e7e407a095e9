"""Runs ONNX models in onnxruntime."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import onnxruntime
from numpy.typing import NDArray
from onnxruntime.capi import onnxruntime_pybind11_state as _native

from steps.model.tensor import Tensors

RUNTIME_ERRORS: tuple[type[Exception], ...] = tuple(
    kind for kind in vars(_native).values() if isinstance(kind, type) and issubclass(kind, Exception)
)
"""What onnxruntime raises for a model or an input that it refuses. They have no base class of their own."""

_ERROR, _FATAL = 3, 4
_WEIGHTS_FOLDER = "session.model_external_initializers_file_folder_path"


def open_session(
    model: Path | bytes,
    *,
    extensions: bool = False,
    library: Path | None = None,
    threads: int = 0,
    providers: Sequence[str] = ("CPUExecutionProvider",),
    optimize: bool = True,
    plan_memory: bool = True,
    quiet: bool = False,
    map_weights: bool = False,
    settings: Mapping[str, str] | None = None,
) -> onnxruntime.InferenceSession:
    """`extensions` adds the tokenizer ops, and `library` a compiled model's.

    With `threads` at 0, onnxruntime chooses. `quiet` keeps expected errors out of the log.
    `map_weights` opens a large file several times as fast, but not as its users will.
    `settings` are session config entries.
    """
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = _FATAL if quiet else _ERROR
    options.enable_mem_pattern = plan_memory
    if not optimize:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    for key, value in (settings or {}).items():
        options.add_session_config_entry(key, value)
    if map_weights and isinstance(model, Path):
        from steps.onnx.streaming import load_streaming  # A slow import that `engine infer` can do without.

        options.add_session_config_entry(_WEIGHTS_FOLDER, str(model.parent))
        options.add_session_config_entry("session.prepack.enable_parallel", "1")
        model = load_streaming(model).SerializeToString()
    if extensions:
        import onnxruntime_extensions

        options.register_custom_ops_library(onnxruntime_extensions.get_library_path())
    if library:
        options.register_custom_ops_library(str(library.absolute()))
    return onnxruntime.InferenceSession(model, options, providers=list(providers))


def run_session(session: onnxruntime.InferenceSession, feeds: Mapping[str, NDArray[Any]]) -> Tensors:
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(names, dict(feeds)), strict=True))
