"""Small notes in the downloads folder of what servers last said, for when they cannot be asked."""

import hashlib
import json
import os
import tempfile
from contextlib import suppress
from pathlib import Path

from engine import Json, PinContext

_VERSION = 1


def recall(context: PinContext, subject: str) -> Json | None:
    """None too if the note is damaged, or in another version's format."""
    try:
        note = json.loads(_path(context, subject).read_bytes())
        is_sound = note["version"] == _VERSION and note["sha256"] == _digest(json.dumps(note["content"]))
    except (OSError, ValueError, KeyError, TypeError):
        return None
    if not is_sound:
        return None
    mark_used(_path(context, subject))
    return dict(note["content"])


def mark_used(path: Path) -> None:
    """`engine cache gc` takes a download's modification time for its last use."""
    with suppress(OSError):
        os.utime(path)


def remember(context: PinContext, subject: str, content: Json) -> None:
    if recall(context, subject) == content:
        return
    path = _path(context, subject)
    path.parent.mkdir(parents=True, exist_ok=True)
    handle, unfinished = tempfile.mkstemp(dir=path.parent)
    with os.fdopen(handle, "w", encoding="utf-8") as file:
        json.dump({"version": _VERSION, "content": content, "sha256": _digest(json.dumps(content))}, file)
    Path(unfinished).replace(path)


def _path(context: PinContext, subject: str) -> Path:
    # A digest, since an address may hold credentials.
    return context.downloads / "records" / f"{_digest(subject)}.json"


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
