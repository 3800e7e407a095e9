"""The folders that steps hand to each other."""

import os
import shutil
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import ClassVar

from pydantic import Field

from engine.api.findings import Json
from engine.document import Document
from engine.files import InnerPath


class Deliverable(Document):
    """An artifact's part in a release.

    `files` maps a path in the release, where `{stem}` stands for the recipe's `release` key, to a path in
    the artifact, and `texts` maps such a path to what is written there. `manifest` goes into manifest.json
    and `card`, which is Markdown and may use `{stem}` too, into the model card, below what all models of the
    release have alike in `front_matter`.
    All must be the same on every build.
    """

    files: dict[InnerPath, str]
    texts: dict[InnerPath, str] = Field(default_factory=dict)
    manifest: Json = Field(default_factory=dict)
    card: str = ""
    front_matter: Json = Field(default_factory=dict)


@dataclass(frozen=True)
class Artifact:
    """A folder of files. Each subclass is a kind, which the DAG is type-checked by."""

    folder: Path

    noun: ClassVar[str] = "a folder"
    deliverable_module: ClassVar[str | None] = None
    """An installed module whose function `deliverable(artifact)` answers for the method. As it is named and
    not imported, it is in no step's cache key: editing it changes releases and rebuilds nothing."""

    def deliverable(self) -> Deliverable:
        """What a release holds of this artifact: by default, all of it."""
        if self.deliverable_module:
            deliverable: Deliverable = import_module(self.deliverable_module).deliverable(self)
            return deliverable
        names = sorted(p.relative_to(self.folder).as_posix() for p in self.folder.rglob("*") if p.is_file())
        return Deliverable(files={f"{{stem}}/{name}": name for name in names})


def link(source: Path, target: Path) -> None:
    """Put an input's file or folder into the output without copying its bytes. Never write to `target`."""
    if source.is_dir():
        for child in source.iterdir():
            link(child, target / child.name)
        return
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        # Linux would link a symbolic link itself, and a relative one would dangle.
        os.link(source.resolve(), target)
    except FileExistsError:
        raise
    except OSError:  # Some file systems have no hard links.
        shutil.copyfile(source, target)
