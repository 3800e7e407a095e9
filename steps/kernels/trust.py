"""Tells the libraries that this installation built from those that came from elsewhere."""

import contextlib
import tempfile
from pathlib import Path

import platformdirs

from engine import digest_file
from steps.kernels.build import build_library, has_compiler
from steps.targets import Target


def build_and_remember(target: Target, library: Path) -> str:
    """Gives the library's digest."""
    digest = digest_file(build_library(target, library))
    with contextlib.suppress(OSError):  # Without the mark, `is_own` builds it again.
        _mark(digest).parent.mkdir(parents=True, exist_ok=True)
        _mark(digest).touch()
    return digest


def is_own(target: Target, digest: str) -> bool:
    """The build is reproducible, so what another machine built from the same sources is ours too."""
    if _mark(digest).exists():
        return True
    with tempfile.TemporaryDirectory() as folder:
        return has_compiler() and build_and_remember(target, Path(folder, "library.so")) == digest


def _mark(digest: str) -> Path:
    return platformdirs.user_state_path("onnx-recipe-engine") / "built-libraries" / digest
