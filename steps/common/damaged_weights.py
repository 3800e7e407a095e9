"""The error for a weights file that cannot be read."""

from pathlib import Path

from engine import StepError

_AGAIN = "Download or copy it again."


def damaged(path: Path, kind: str, cause: str) -> StepError:
    """Says what the file is instead, where its first bytes show that, and otherwise gives `cause`."""
    try:
        with path.open("rb") as file:
            start = file.read(256)
    except OSError as error:
        return StepError(f"cannot read {path}: {error.strerror}", hint="Check the file and its permissions.")
    if not start:
        return StepError(f"{path} is empty", hint=_AGAIN)
    if start.startswith(b"version https://git-lfs"):
        return StepError(
            f"{path} is a Git LFS pointer, not the weights", hint="Run `git lfs pull` in its repository."
        )
    if start.lstrip().lower().startswith((b"<!doctype", b"<html", b"<?xml")):
        return StepError(f"{path} is a web page, not the weights", hint="Download the file itself.")
    if start.startswith(b"PK\x03\x04"):
        return StepError(
            f"{path} is a zip archive or a PyTorch file, not {kind}",
            hint="Renaming a file does not convert it. Use the file that Paddle or transformers saved.",
        )
    return StepError(f"{path} cannot be read as {kind}: {cause}", hint=_AGAIN)
