"""The files that a step is made of: its module, and what that imports from packages of steps.

Imports are found in the text, since a step imports its heavy parts only when it runs. A pattern is used
because parsing every module would take a third of a cached run; a false match only adds a file.
A package whose `__init__.py` uses `__path__` finds its modules by name, so all of them count.
Paths are strings here, as pathlib would double the time.
"""

import hashlib
import os
import re
import sys
from collections.abc import Iterator, Mapping
from functools import cache
from importlib.util import find_spec, module_from_spec
from pathlib import Path
from types import ModuleType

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
    return {Path(file): _digest(file) for file in _files(module).values()}


def forget_files() -> None:
    """Files are read once for a run, and a process that runs again must see what was edited since."""
    for memory in (_read, _listing, _digest, _text, _imports, _parts_of, _files, _digest_of_module):
        memory.cache_clear()
    tool_version.cache_clear()


def installed_code(module: str) -> dict[str, str]:
    """The digests of those of a step's files that come from installed packages."""
    return {name: _digest(file) for name, file in _files(module).items() if not name.startswith("plugin/")}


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
    return digest_json({name: _digest(file) for name, file in _files(module).items()})


def code_files(start: str) -> Mapping[str, Path]:
    """By a name that does not depend on where they are installed. A plugin's own start with `plugin/`."""
    return {name: Path(file) for name, file in _files(start).items()}


@cache
def _digest(file: str) -> str:
    return hashlib.sha256(_read(file)).hexdigest() if file.endswith(".py") else digest_file(Path(file))


@cache
def _read(file: str) -> bytes:
    with open(file, "rb", buffering=0) as stream:  # noqa: PTH123
        return stream.read()


@cache
def _files(start: str) -> Mapping[str, str]:
    named = (start, *(entry.module for entry in entry_points()))
    packages = frozenset(module.partition(".")[0] for module in named)
    files: dict[str, str] = {}
    seen, pending = {start}, [start]
    while pending:
        module = pending.pop()
        own, imported = _parts_of(module, packages, module == start)
        files |= own
        new = imported - seen
        seen |= new
        pending += new
    return dict(sorted(files.items()))


@cache
def _parts_of(module: str, packages: frozenset[str], whole: bool) -> tuple[dict[str, str], set[str]]:
    """A module's own files, and the names that they import from `packages`. Empty if it is no module."""
    package, *parts = module.split(".")
    top, is_plugin = sys.modules.get(package) or _not_run(package), package.startswith(PREFIX)
    if top is None or (is_plugin and not parts):
        return {}, set()
    if not hasattr(top, "__path__"):
        file = str(top.__file__)
        return {package: file}, set(_imports(file, "", packages))

    root, files, imported = next(iter(top.__path__)), {}, {module.rpartition(".")[0] or module}
    for file in _files_of("/".join([root, *parts]), whole=whole):
        relative = file.removeprefix(f"{root}/").split("/")
        files["/".join(["plugin" if is_plugin else package, *relative])] = file
        if file.endswith(".py"):
            imported.update(_imports(file, ".".join([package, *relative[:-1]]), packages))
    return files, imported


def _not_run(package: str) -> ModuleType | None:
    """Enough to tell where its files are. A `deliverable_module` is only named, and so not yet imported."""
    spec = find_spec(package)
    return module_from_spec(spec) if spec else None


def _files_of(stem: str, *, whole: bool) -> Iterator[str]:
    """A module's file; or a package's `__init__.py` and data files, with `whole` all its modules too."""
    folder, _, name = stem.rpartition("/")
    if "__init__.py" in _listing(stem):
        yield (init := f"{stem}/__init__.py")
        yield from _contents(stem, code=whole or "__path__" in _text(init))
    elif f"{name}.py" in _listing(folder):
        yield f"{stem}.py"


def _contents(folder: str, *, code: bool) -> Iterator[str]:
    for name, is_folder in _listing(folder).items():
        if name.startswith((".", "__pycache__")):
            continue
        if not is_folder:
            if code or not name.endswith(".py"):
                yield f"{folder}/{name}"
        elif code or "__init__.py" not in _listing(f"{folder}/{name}"):
            yield from _contents(f"{folder}/{name}", code=code)


@cache
def _listing(folder: str) -> Mapping[str, bool]:
    """The files and folders in it, and whether each is a folder."""
    try:
        with os.scandir(folder) as entries:
            return {entry.name: entry.is_dir() for entry in entries if entry.is_file() or entry.is_dir()}
    except (FileNotFoundError, NotADirectoryError):
        return {}


@cache
def _text(file: str) -> str:
    """Without comments."""
    text = _read(file).decode(errors="replace").replace("\r\n", "\n").replace("\r", "\n")
    return re.sub(r"#.*", "", text.replace("\\\n", " "))


@cache
def _imports(file: str, package: str, packages: frozenset[str]) -> list[str]:
    modules: list[str] = []
    for origin, listed in _IMPORT.findall(_text(file)):
        if level := len(origin) - len(origin.lstrip(".")):
            origin = f"{package.rsplit('.', level - 1)[0]}.{origin[level:]}".rstrip(".")
        if not origin:
            modules += [name for name in _names(listed) if name.partition(".")[0] in packages]
        elif origin.partition(".")[0] in packages:
            modules += [origin, *(f"{origin}.{name}" for name in _names(listed))]
    return modules


def _names(listed: str) -> list[str]:
    return [item.split()[0] for item in listed.strip("()").split(",") if item.strip()]
