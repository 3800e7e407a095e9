"""Finds the files that go with a model in a source's listing."""

from collections.abc import Collection, Iterable
from pathlib import PurePosixPath


def nearest_files(names: Collection[str], model: str, wanted: Collection[str]) -> dict[str, str]:
    """The `wanted` files that are in or beside `model`, or else in the nearest folder above it.

    Gives each one's name in the listing. Windows and macOS find a file in any letter case, so this does too.
    """
    for folder in (PurePosixPath(model), *PurePosixPath(model).parents):
        here = _by_lower_case(names, folder)
        if present := {file: here[file] for file in wanted if file in here}:
            return present
    return {}


def nearest_file(names: Collection[str], model: str, wanted: Collection[str]) -> str | None:
    """The first of `nearest_files`."""
    return next(iter(nearest_files(names, model, wanted).values()), None)


def _by_lower_case(names: Iterable[str], folder: PurePosixPath) -> dict[str, str]:
    """A name that is all in lower case sorts last, and so wins."""
    parts = ((name, *name.rpartition("/")[::2]) for name in sorted(names))
    return {file.lower(): name for name, parent, file in parts if (parent or ".") == str(folder)}
