"""The files that a step is made of: its module, and what that imports from packages of steps.

Imports are found in the text, since a step imports its heavy parts only when it runs. A pattern is used
because parsing every module would take a third of a cached run; a false match only adds a file.
A package whose `__init__.py` uses `__path__` finds its modules by name, so all of them count.
"""

import re
import sys
from collections.abc import Iterator, Mapping
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from engine.api.artifact import Artifact
from engine.api.step import Step
from engine.digests import digest_file, digest_json
from engine.registry.installed import entry_points, tool_version
from engine.registry.plugins import PREFIX

_IMPORT = re.compile(r"(?:from[ \t]*([\w.]+)[ \t]*import|import)\b[ \t]*(\([^)]*\)|\*|[\w., \t]+)")


def code_digest(step: Step) -> str:
    return _digest_of_module(step.function.__module__)


def deliverable_code(kind: type[Artifact]) -> str:
    return _digest_of_module(kind.deliverable_module) if kind.deliverable_module else ""


def code_read(module: str) -> Mapping[Path, str]:
    """The digest that each of its files had when this run first read it."""
    return {file: _digest(file) for file in code_files(module).values()}


def forget_files() -> None:
    """Files are read once for a run, and a process that runs again must see what was edited since."""
    for memory in (_digest_of_module, _digest, code_files, _parts_of, _imports, _text, tool_version):
        memory.cache_clear()


def installed_code(module: str) -> dict[str, str]:
    """The digests of those of a step's files that come from installed packages."""
    return {
        name: _digest(file) for name, file in code_files(module).items() if not name.startswith("plugin/")
    }


def differing_code(digests: Mapping[str, str]) -> Iterator[str]:
    """The files of another machine's `installed_code` that are not the same here."""
    for name, digest in digests.items():
        package, _, inner = name.partition("/")
        spec = find_spec(package)
        root = spec and next(iter(spec.submodule_search_locations or [str(spec.origin)]))
        if not (root and (file := Path(root, inner)).is_file() and digest_file(file) == digest):
            yield name


@cache
def _digest_of_module(module: str) -> str:
    return digest_json({name: _digest(file) for name, file in code_files(module).items()})


_digest = cache(digest_file)


@cache
def code_files(start: str) -> Mapping[str, Path]:
    """By a name that does not depend on where they are installed. A plugin's own start with `plugin/`."""
    packages = {module.partition(".")[0] for module in (start, *(entry.module for entry in entry_points()))}
    files: dict[str, Path] = {}
    seen, pending = {start}, [start]
    while pending:
        module = pending.pop()
        own, imported = _parts_of(module, module == start)
        files |= own
        new = {name for name in imported if name.partition(".")[0] in packages} - seen
        seen |= new
        pending += new
    return dict(sorted(files.items()))


@cache
def _parts_of(module: str, whole: bool) -> tuple[dict[str, Path], set[str]]:
    """A module's own files, and the names that they import. Both are empty if it is no module."""
    package, *parts = module.split(".")
    top, is_plugin = sys.modules.get(package), package.startswith(PREFIX)
    if top is None or (is_plugin and not parts):
        return {}, set()
    if not hasattr(top, "__path__"):
        file = Path(str(top.__file__))
        return {package: file}, set(_imports(file, ""))

    root, files, imported = Path(next(iter(top.__path__))), {}, {module.rpartition(".")[0]}
    for file in _files_of(root.joinpath(*parts), whole=whole):
        relative = file.parts[len(root.parts) :]
        files["/".join(["plugin" if is_plugin else package, *relative])] = file
        if file.suffix == ".py":
            imported.update(_imports(file, ".".join([package, *relative[:-1]])))
    return files, imported


def _files_of(stem: Path, *, whole: bool) -> Iterator[Path]:
    """A module's file; or a package's `__init__.py` and data files, with `whole` all its modules too."""
    if (init := stem / "__init__.py").is_file():
        yield init
        yield from _contents(stem, code=whole or "__path__" in _text(init))
    elif (file := stem.with_name(f"{stem.name}.py")).is_file():
        yield file


def _contents(folder: Path, *, code: bool) -> Iterator[Path]:
    for path in folder.iterdir():
        if path.name.startswith((".", "__pycache__")):
            continue
        if not path.is_dir():
            if code or path.suffix != ".py":
                yield path
        elif code or not (path / "__init__.py").is_file():
            yield from _contents(path, code=code)


@cache
def _text(file: Path) -> str:
    """Without comments."""
    return re.sub(r"#.*", "", file.read_text(encoding="utf-8", errors="replace").replace("\\\n", " "))


@cache
def _imports(file: Path, package: str) -> list[str]:
    modules: list[str] = []
    for origin, listed in _IMPORT.findall(_text(file)):
        names = [item.split()[0] for item in listed.strip("()").split(",") if item.strip()]
        if level := len(origin) - len(origin.lstrip(".")):
            origin = f"{package.rsplit('.', level - 1)[0]}.{origin[level:]}".rstrip(".")
        modules += [origin, *(f"{origin}.{name}" for name in names)] if origin else names
    return modules
