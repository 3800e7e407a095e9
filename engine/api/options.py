"""A step's options, and the types of those that name files."""

import os
import re
import unicodedata
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, PlainSerializer, PlainValidator, ValidationInfo, WithJsonSchema

from engine.files import path_meant, require_spelling, user_path

# Neither a drive letter nor a folder such as run-2025-01-02T10:30.
_SCHEME = re.compile(r"[a-z]{2,}:|[a-z][a-z0-9+.-]+://", re.IGNORECASE)


class Options(BaseModel):
    """Base of every step's options. A field's docstring is its documentation."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        protected_namespaces=(),
        defer_build=True,
    )

    def other_files(self) -> Mapping[str, Path]:
        """Files that the step reads though no option names them, by a name that is the same everywhere."""
        return {}


def read_docstrings(wanted: bool) -> None:
    """For the options defined from now on. Finding them parses each class's source, which is slow."""
    Options.model_config["use_attribute_docstrings"] = wanted


read_docstrings(True)


def _existing_path(value: Any, info: ValidationInfo) -> Path:
    if not isinstance(value, str | Path) or value == "":
        raise ValueError("expected the path of a file or folder")
    require_spelling(str(value))
    base: Path = info.context["base_of"](value) if info.context else Path.cwd()
    try:
        path = base / user_path(value)
        exists = path.exists()
    except OSError as error:
        raise ValueError(f"cannot open {value}: {error}") from None
    if not exists:
        raise ValueError(f"{path} does not exist. {_why_absent(str(value), base)}")
    return path.absolute()


def _why_absent(typed: str, base: Path) -> str:
    if "\\" in typed:
        return "Write / between folders"
    if any((base / user_path(unicodedata.normalize(form, typed))).exists() for form in ("NFC", "NFD")):
        return "One that looks the same stores its accents another way: copy the name from a listing"
    return path_meant(typed, base) or "Paths are relative to the file that names them"


def is_address(text: str) -> bool:
    return bool(_SCHEME.match(text))


def seen_from(folder: Path, path: Path) -> str:
    """How a recipe in `folder` names `path`, relative to itself."""
    relative = os.path.relpath(path.parent.resolve() / path.name, folder.resolve())
    return f"./{relative}" if is_address(relative) or relative.startswith("~") else relative


def _path_or_address(value: Any, info: ValidationInfo) -> Path | str:
    return value if isinstance(value, str) and is_address(value) else _existing_path(value, info)


_AS_TEXT = PlainSerializer(str, when_used="json")
_PATH_SCHEMA = WithJsonSchema({"type": "string", "format": "path"})
_LOCATION_SCHEMA = WithJsonSchema({"type": "string", "format": "location"})

InputPath = Annotated[Path, PlainValidator(_existing_path), _AS_TEXT, _PATH_SCHEMA]
"""A file or folder of the user's. Its content is part of the cache key; its place is not."""

Location = Annotated[Path | str, PlainValidator(_path_or_address), _AS_TEXT, _LOCATION_SCHEMA]
"""An `InputPath`, or an address such as `https://...`, which stays a string."""
