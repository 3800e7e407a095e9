"""The earlier home of `steps.api`'s functions, which plugins import them from."""

from steps.onnx.store import derive, read_core, signature, write_model

__all__ = ["derive", "read_core", "signature", "write_model"]
