"""Recipes to a DAG to cached execution to a release.

The names here are all that a step needs. `engine.builds` loads and runs recipes.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from engine.public import *  # noqa: F403
else:
    # Imported on first use, so that the command can set its process up before pydantic loads.

    def __getattr__(name: str) -> object:
        public = import_module("engine.public")
        if name != "__all__" and name not in public.__all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(public, name)

    def __dir__() -> list[str]:
        return [*globals(), *__getattr__("__all__")]
