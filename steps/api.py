"""What a plugin imports: the kinds of artifact, and the functions that read and write an ONNX model.

Asking for a function loads the model libraries, so do that inside a step.
"""

from typing import TYPE_CHECKING

from steps.artifacts import (
    Checkpoint,
    EncoderInfo,
    ModelInfo,
    OnnxModel,
    Package,
    Program,
    TensorSpec,
    TextInput,
)

__all__ = [
    "Checkpoint",
    "EncoderInfo",
    "ModelInfo",
    "OnnxModel",
    "Package",
    "Program",
    "TensorSpec",
    "TextInput",
    "derive",
    "read_core",
    "signature",
    "write_model",
]

if TYPE_CHECKING:
    from steps.onnx.store import derive, read_core, signature, write_model
else:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from steps.onnx import store

        return getattr(store, name)
