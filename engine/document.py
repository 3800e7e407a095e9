"""The base of what the engine stores and prints as JSON, and what it says of one that it cannot read."""

import re

from pydantic import BaseModel, ConfigDict, ValidationError

from engine.errors import UsageError


class Document(BaseModel):
    # Each process uses few of these, and building all their validators would be much of its start-up.
    model_config = ConfigDict(defer_build=True)


def newer_format(subject: str, version: object) -> UsageError | None:
    """Ask before reading anything else, which a later format may have changed."""
    if re.fullmatch(r"[0-9]{1,9}(\.[0-9]+)?", str(version)) and float(str(version)) > 1:
        message = f"{subject} is in format version {version}, and this engine reads version 1"
        return UsageError(message, hint="Upgrade onnx-recipe-engine.")
    return None


def first_fault(error: ValidationError) -> str:
    first = error.errors()[0]
    return ": ".join(filter(None, [".".join(map(str, first["loc"])), first["msg"]]))
