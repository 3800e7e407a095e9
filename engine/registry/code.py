"""The files that a step is made of: its module, and what that imports from packages of steps.

Imports are found in the text, since a step imports its heavy parts only when it runs. A pattern is used
because parsing every module would take a third of a cached run; a false match only adds a file.
"""

import re
import sys
from collections.abc import Iterator, Mapping
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from engine.api.step import Step
from engine.digests import digest_file, digest_json
from engine.registry.installed import entry_points
from engine.registry.plugins import PREFIX

_IMPORT = re.compile(r"(?:from +([\w.]+) +)?\bimport +(\([^)]*\)|[\w., ]+)")


def code_digest(step: Step) -> str:
    return _digest_of_module(step.function.__module__)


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
    own = start.partition(".")[0]
    packages = {own, *(entry.module.partition(".")[0] for entry in entry_points())}
    files: dict[str, Path] = {}
    seen: set[str] = set()
    pending = [start]
    while pending:
        module = pending.pop()
        package, *parts = module.split(".")
        if module in seen or package not in packages or package not in sys.modules:
            continue
        seen.add(module)
        pending.append(module.rpartition(".")[0])
        if not hasattr(sys.modules[package], "__path__"):
            files[package] = Path(str(sys.modules[package].__file__))
            pending += _imports(files[package], "")
            continue
        root = Path(next(iter(sys.modules[package].__path__)))
        is_plugin = package.startswith(PREFIX)
        if is_plugin and not parts:
            continue
        for file in _files_of(root.joinpath(*parts), whole=module == start):
            relative = file.relative_to(root)
            files[f"{'plugin' if is_plugin else package}/{relative.as_posix()}"] = file
            if file.suffix == ".py":
                pending += _imports(file, ".".join([package, *relative.parent.parts]))
    return dict(sorted(files.items()))


def _files_of(stem: Path, *, whole: bool) -> Iterator[Path]:
    """A module's file; or a package's `__init__.py` and data files, with `whole` all its modules too."""
    if (stem / "__init__.py").is_file():
        yield stem / "__init__.py"
        yield from _contents(stem, code=whole)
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
def _imports(file: Path, package: str) -> list[str]:
    text = file.read_text(encoding="utf-8", errors="replace").replace("\\\n", " ")
    modules: list[str] = []
    for line in re.finditer(r"^.*\bimport (?:\([^)]*\)|.*)", re.sub(r"#.*", "", text), re.MULTILINE):
        for origin, listed in _IMPORT.findall(line[0]):
            names = [item.split()[0] for item in listed.strip("()").split(",") if item.strip()]
            if level := len(origin) - len(origin.lstrip(".")):
                origin = f"{package.rsplit('.', level - 1)[0]}.{origin[level:]}".rstrip(".")
            modules += [origin, *(f"{origin}.{name}" for name in names)] if origin else names
    return modules
