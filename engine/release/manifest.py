"""manifest.json: what a release holds and how it was made."""

import json
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, ValidationError

from engine.api.findings import Json
from engine.digests import digest_in
from engine.document import Document, first_fault, newer_format
from engine.errors import RefusedError, UsageError
from engine.files import InnerPath
from engine.problems import shown

MANIFEST = "manifest.json"
FORMAT = "onnx-recipe-engine release"


class StepRecord(Document):
    """A step as manifests and locks record it."""

    uses: str
    inputs: dict[str, str]
    options: Json
    """With defaults filled in, and digests in place of paths."""
    pin: Json | None
    tools: dict[str, str]
    output: str | None
    """The digest of its artifact."""


class _Released(Document):
    step: str
    files: dict[InnerPath, str]


def _names_its_files(entry: Json) -> Json:
    _Released.model_validate(entry)
    return entry


class Manifest(Document):
    format: str = FORMAT
    version: Literal[1] = 1
    name: str
    models: dict[str, Annotated[Json, AfterValidator(_names_its_files)]]
    """By file stem: `step`, `files` with their digests, and what the artifact says of itself."""
    sources: list[Json]
    steps: dict[str, StepRecord]
    tools: dict[str, str]

    def encode(self) -> bytes:
        return (json.dumps(self.model_dump(mode="json"), indent=2, ensure_ascii=False) + "\n").encode()

    @classmethod
    def read(cls, release: Path) -> Self:
        path = release / MANIFEST
        if not has_manifest(release):
            hint = "Name a folder that `engine run` wrote, such as dist/NAME."
            raise UsageError(f"{shown(release)} is not a release: it lacks a release's {MANIFEST}", hint=hint)
        refuse_newer_release(release)
        try:
            return cls.model_validate_json(path.read_bytes())
        except ValidationError as error:
            message = f"{shown(path)} is damaged: {first_fault(error)}"
            raise RefusedError(message, hint="Build it again.") from None


def refuse_newer_release(folder: Path) -> None:
    try:
        version = json.loads((folder / MANIFEST).read_bytes())["version"]
    except (OSError, ValueError, LookupError, TypeError, RecursionError):
        return  # Damage is for the caller to name.
    if has_manifest(folder) and (newer := newer_format(shown(folder), version)):
        raise newer


def has_manifest(folder: Path) -> bool:
    """Other tools write a manifest.json too. A damaged one of ours still counts."""
    path = folder / MANIFEST
    return path.is_file() and FORMAT.encode() in path.read_bytes()


def sources_of(steps: dict[str, StepRecord]) -> list[Json]:
    """Everything from outside that went into a build: what was pinned, and the user's files."""
    sources: list[Json] = []
    for task_id, step in steps.items():
        if step.pin:
            # A pin may hold further pins, each under the option that named it.
            inner = {option: pin for option, pin in step.pin.items() if isinstance(pin, dict)}
            if own := {key: value for key, value in step.pin.items() if key not in inner}:
                sources.append({"step": task_id, **own})
            sources += [{"step": task_id, "option": option, **pin} for option, pin in inner.items()]
        for option, value in step.options.items():
            sources += [
                {"step": task_id, "option": option, "sha256": digest} for digest in _digests_in(value)
            ]
    return sources


def source_name(source: Json) -> str:
    return ".".join(source[key] for key in ("step", "option") if key in source)


def source_facts(source: Json) -> Json:
    return {key: value for key, value in source.items() if key not in ("step", "option")}


def _digests_in(value: object) -> list[str]:
    if digest := digest_in(value):
        return [digest]
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return [digest for item in inner for digest in _digests_in(item)]
