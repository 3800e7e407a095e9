"""Inputs to run a model on: the built-in texts, a user's data file, or generated tensors."""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = [
    "Arrays",
    "Texts",
    "builtin_texts",
    "calibration_texts",
    "generated_feeds",
    "read_data",
    "takes_pairs",
    "validation_texts",
]

if TYPE_CHECKING:
    from steps.samples.builtin import builtin_texts, calibration_texts, validation_texts
    from steps.samples.data import Arrays, Texts, takes_pairs
    from steps.samples.files import read_data
    from steps.samples.generated import generated_feeds
else:

    def __getattr__(name: str) -> object:
        """Late, since the engine's parent process imports this package and must not load numpy."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        modules = (import_module(f"{__name__}.{part}") for part in ("data", "builtin", "generated", "files"))
        return next(getattr(module, name) for module in modules if hasattr(module, name))
