"""Steps from the Python files that a recipe names.

Each plugin's folder becomes a private package, so a plugin reaches its neighbours with `from . import name`,
and a folder of the user's called `engine` or `steps` hides nothing.
"""

import linecache
import sys
import traceback
from collections.abc import Sequence
from importlib import import_module, invalidate_caches
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import module_from_spec
from pathlib import Path
from types import CodeType, ModuleType

from engine.api.step import Step
from engine.digests import digest_json
from engine.errors import EngineError, UsageError
from engine.problems import Place, Problem, RecipeError, shown
from engine.registry.installed import steps_in

PREFIX = "engine_plugins_"


def module_name(path: Path) -> str:
    return f"{PREFIX}{digest_json(str(path.parent.resolve()))[:12]}.{path.stem}"


def mount(package: str, folder: Path) -> None:
    """Make the modules in `folder` importable as those of `package`."""
    if _SourceOnlyFinder not in sys.meta_path:
        sys.meta_path.insert(0, _SourceOnlyFinder)
    if package not in sys.modules:
        spec = ModuleSpec(package, None, is_package=True)
        spec.submodule_search_locations = [str(folder)]
        sys.modules[package] = module_from_spec(spec)


def plugin_steps(path: Path) -> list[Step]:
    if path.suffix != ".py" or "." in path.stem:
        raise UsageError(
            f"{shown(path)} cannot be a plugin", hint="Name a file like my_steps.py, with one dot."
        )
    name = module_name(path)
    package = name.partition(".")[0]
    _unload_if_edited(package)
    mount(package, path.parent.resolve())
    if name not in sys.modules:
        invalidate_caches()
    try:
        steps = steps_in(import_module(name))
    except (Exception, SystemExit) as error:
        raise RecipeError([_import_problem(path, error)]) from None
    if not steps:
        raise UsageError(f"{shown(path)} defines no step", hint="Decorate a function with @engine.step().")
    return steps


def place_in(folder: Path, error: BaseException) -> Place | None:
    """The innermost line below `folder` that led to `error`."""
    frames = [(frame.filename, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)]
    if isinstance(error, SyntaxError) and error.filename:
        frames.append((error.filename, error.lineno))
    for filename, line in reversed(frames):
        file = Path(filename)
        # A virtual environment often lies in the same repository.
        if line and file.is_relative_to(folder) and "site-packages" not in file.relative_to(folder).parts:
            text = linecache.getline(filename, line).rstrip()
            return Place(file, line, len(text) - len(text.lstrip()) + 1, len(text.lstrip()), text)
    return None


def _unload_if_edited(package: str) -> None:
    names = [name for name in sys.modules if name.partition(".")[0] == package]
    loaders = (getattr(sys.modules[name], "__loader__", None) for name in names)
    if any(isinstance(loader, _SourceOnlyLoader) and loader.is_stale() for loader in loaders):
        for name in names:
            del sys.modules[name]


def _import_problem(path: Path, error: BaseException) -> Problem:
    place = place_in(path.parent.resolve(), error)
    if isinstance(error, EngineError):
        return Problem(error.message, place, error.hint)
    hint = "Fix the plugin."
    if isinstance(error, ModuleNotFoundError):
        beside = (path.parent / f"{error.name}.py").exists()
        hint = f"Import a neighbour as `from . import {error.name}`." if beside else "Install that package."
    return Problem(f"the plugin {shown(path)} cannot be loaded: {type(error).__name__}: {error}", place, hint)


class _SourceOnlyLoader(SourceFileLoader):
    """Python trusts bytecode by size and time, so it could run other code than the cache key names."""

    def get_code(self, fullname: str) -> CodeType:
        self._source = self.get_data(self.path)
        return self.source_to_code(self._source, self.path)

    def is_stale(self) -> bool:
        return not Path(self.path).is_file() or self.get_data(self.path) != self._source


class _SourceOnlyFinder:
    @staticmethod
    def find_spec(
        name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name.startswith(PREFIX) else None
        if spec and spec.origin and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _SourceOnlyLoader(name, spec.origin)
        return spec
