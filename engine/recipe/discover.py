"""Finds the recipe files among the files and folders that the user named."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from engine.files import user_path
from engine.problems import Problem, shown


def recipe_files(paths: Iterable[str | Path], problems: list[Problem]) -> Iterable[Path]:
    files: dict[Path, Path] = {}
    for given in paths:
        path = user_path(given).absolute()
        found = sorted(_recipes_in(path)) if path.is_dir() else [path]
        if not found:
            problems.append(Problem(f"{shown(path)} holds no recipe", hint="Recipes end in .yaml or .yml."))
        for file in found:
            files.setdefault(file.resolve(), file)
    return files.values()


def _recipes_in(folder: Path) -> Iterator[Path]:
    for path in folder.iterdir():
        # An underscore marks a base that is only there to be extended.
        if path.name.startswith((".", "_")):
            continue
        if path.is_dir() and not path.is_symlink():
            yield from _recipes_in(path)
        elif path.suffix.lower() in (".yaml", ".yml"):
            yield path
