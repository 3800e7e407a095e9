"""A source's files, wherever they are."""

import os
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from engine import StepError


@dataclass(frozen=True)
class Files:
    """Files are listed before they are fetched, so that only the needed ones are."""

    label: str
    """What messages call the source."""
    names: Collection[str]
    fetch: Callable[[str], Path]
    """A named file on this machine, to be read only."""
    named: str | None = None
    """The one file that the source names, if it does not name them all."""

    def describe(self, name: str) -> str:
        """What messages call one of the files."""
        return f"{self.label}/{name}"

    def fetch_all(self, names: Sequence[str]) -> Path:
        """The folder that the named files are now below."""
        paths = [self.fetch(name) for name in names]
        for name, path in zip(names, paths, strict=True):
            if not path.exists():
                raise StepError(
                    f"{self.describe(name)} is a link to a file that is missing",
                    hint="Copy the folder with the files that its links lead to, as `cp -RL` does.",
                    option="source",
                )
        return paths[0].parents[names[0].count("/")]


def folder_files(folder: Path, label: str | None = None) -> Files:
    return Files(label or str(folder), _list(folder, depth=4), folder.joinpath)


def files_beside(file: Path) -> Files:
    folder = file.parent
    return Files(str(folder), sorted({file.name, *_list(folder, depth=1)}), folder.joinpath, file.name)


def _list(folder: Path, depth: int) -> list[str]:
    """The files up to `depth` folders down, but for hidden ones."""
    names: list[str] = []
    for parent, folders, files in os.walk(folder, followlinks=True):
        place = Path(parent).relative_to(folder)
        folders[:] = [name for name in folders if len(place.parts) < depth and not name.startswith(".")]
        names += ((place / name).as_posix() for name in files if not name.startswith("."))
    return sorted(names)
