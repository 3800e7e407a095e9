"""All that a command needs, besides `engine`. A package registers one in the group `engine.commands`.

What only some commands use is imported late, so that the others start quickly.
"""

from contextlib import AbstractContextManager
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from engine.api.artifact import Artifact
from engine.api.options import is_address, seen_from
from engine.cli import flags
from engine.cli.output import columns, deliver_recipe, printable, say, styled, warning_line
from engine.cli.progress import watch
from engine.cli.releases import open_release
from engine.errors import Exit, UsageError
from engine.files import path_meant, user_path, write_atomically
from engine.problems import Problem, RecipeError
from engine.redact import redact
from engine.release.compare import compare_manifests, model_size
from engine.release.manifest import MANIFEST, Manifest
from engine.report.sizes import size_text
from engine.run.observer import Observer
from engine.run.settings import Settings

if TYPE_CHECKING:
    from engine.recipe.draft import Draft
    from engine.run.workshop import Outcome, Workshop

__all__ = [
    "MANIFEST",
    "Draft",
    "Exit",
    "Manifest",
    "Observer",
    "Outcome",
    "Settings",
    "UsageError",
    "Workshop",
    "built",
    "columns",
    "compare_manifests",
    "deliver_recipe",
    "flags",
    "is_address",
    "model_size",
    "open_release",
    "path_meant",
    "printable",
    "read_yaml",
    "recipe_schema_text",
    "redact",
    "say",
    "seen_from",
    "size_text",
    "styled",
    "user_path",
    "warning_line",
    "watch",
    "write_atomically",
]

_LATE = {"Draft": "engine.recipe.draft", "Outcome": "engine.run.workshop", "Workshop": "engine.run.workshop"}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _LATE:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(_LATE[name]), name)


def built(recipe: str, settings: Settings, observer: Observer) -> AbstractContextManager[Artifact]:
    """Build the recipe with this text, release nothing, and lend the last step's artifact."""
    from engine.run.trial import last_artifact

    return last_artifact(recipe, settings, observer)


def read_yaml(path: Path) -> Any:
    """Read as a recipe is, with errors that show their line."""
    from engine.recipe.parse import parse_file

    problems: list[Problem] = []
    document = parse_file(path, problems)
    if problems:
        raise RecipeError(problems)
    return document.plain()


def recipe_schema_text() -> str:
    from engine.cli.schema import schema_text

    return schema_text("recipe")
