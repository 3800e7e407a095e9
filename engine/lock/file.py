"""Reads and writes `<recipe stem>.lock`."""

import json
from pathlib import Path
from typing import Literal, Self

from pydantic import ValidationError

from engine.document import Document, first_fault, newer_format
from engine.errors import UsageError
from engine.files import write_atomically
from engine.problems import shown
from engine.release.manifest import Manifest, StepRecord


class LockedBuild(Document):
    steps: dict[str, StepRecord]
    release: dict[str, str]
    """File stem to step id."""
    files: dict[str, str] = {}
    """The SHA-256 of each released artifact file."""
    queries: dict[str, str] = {}
    """By step id, a digest that covers the queries of its addresses, which `options` leaves out."""
    from_var: bool = True
    """It may have been locked with --var, so the recipe alone need not make it. Older locks do not say."""

    @classmethod
    def of(cls, manifest: Manifest) -> Self:
        return cls(
            steps=manifest.steps,
            release={stem: model["step"] for stem, model in manifest.models.items()},
            files={
                name: digest for model in manifest.models.values() for name, digest in model["files"].items()
            },
        )


class Lock(Document):
    version: Literal[1] = 1
    builds: dict[str, LockedBuild] = {}


def lock_path(recipe: Path) -> Path:
    return recipe.with_suffix(".lock")


def read_lock(recipe: Path) -> Lock | None:
    path = lock_path(recipe)
    if not path.exists():
        return None
    content = path.read_bytes()
    hint = "Restore it from version control, or delete it and run `engine lock`."
    if b"\n<<<<<<<" in b"\n" + content:
        raise UsageError(f"{shown(path)} has an unresolved merge conflict", hint=hint)
    try:
        document = json.loads(content)
        if not (isinstance(document, dict) and "version" in document):
            raise ValueError("it states no version")
        if newer := newer_format(shown(path), document["version"]):
            raise newer
        return Lock.model_validate(document)
    except ValidationError as error:
        raise UsageError(f"{shown(path)} is not a lock file: {first_fault(error)}", hint=hint) from None
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{shown(path)} is not a lock file: {error}", hint=hint) from None


def write_lock(recipe: Path, lock: Lock) -> None:
    text = json.dumps(lock.model_dump(mode="json"), indent=2, sort_keys=True, ensure_ascii=False)
    write_atomically(lock_path(recipe), text + "\n")
