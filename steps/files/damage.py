"""Errors for a file that is not what its name says, as a failed download or checkout leaves it."""

from pathlib import Path

from engine import StepError

_LFS_POINTER = b"version https://git-lfs"
_WEB_PAGE = (b"<!doctype", b"<html", b"<?xml", b"<head")
_AGAIN = "Download or save it again."


def refuse_lfs_pointer(content: bytes, label: str | Path) -> None:
    if content.startswith(_LFS_POINTER):
        raise StepError(
            f"{label} is a Git LFS pointer, not the file itself", hint="Run `git lfs pull` in its repository."
        )


def read_head(path: Path, label: str | None = None) -> bytes:
    """A binary file's first bytes, unless they show that something else is in its place."""
    label = label or str(path)
    try:
        with path.open("rb") as file:
            head = file.read(512)
    except OSError as error:
        raise StepError(
            f"cannot read {label}: {error.strerror}", hint="Check the file and its permissions."
        ) from None
    if not head:
        raise StepError(f"{label} is empty", hint=_AGAIN)
    refuse_lfs_pointer(head, label)
    if head.removeprefix(b"\xef\xbb\xbf").lstrip().lower().startswith(_WEB_PAGE):
        raise StepError(
            f"{label} is a web page, not the file itself",
            hint="It may be a sign-in, preview or error page. Download the file from its direct link.",
        )
    return head


def damaged(path: Path, kind: str, cause: str, *, may_be_zip: bool = False) -> StepError:
    """Says what a weights file is instead, where its first bytes show that, and otherwise gives `cause`."""
    try:
        head = read_head(path)
    except StepError as error:
        return error
    if head.startswith(b"PK\x03\x04") and not may_be_zip:
        return StepError(
            f"{path} is a zip archive or a PyTorch file, not {kind}",
            hint="Renaming a file does not convert it. Use the file that Paddle or transformers saved.",
        )
    return StepError(f"{path} cannot be read as {kind}: {cause}", hint=_AGAIN)
