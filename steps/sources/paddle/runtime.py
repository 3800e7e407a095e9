"""Paddle's settings for a build, and its errors. Importing this does not load it."""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_MOST_THREADS = 4


def ignore_paddle_flags() -> None:
    """They are in no cache key, and FLAGS_enable_pir_api=0 breaks tracing. Call this before Paddle loads."""
    if "paddle" not in sys.modules:
        for name in [name for name in os.environ if name.startswith("FLAGS_")]:
            del os.environ[name]


def choose_fast_kernels() -> None:
    """Paddle's MKL runs SSE code on AMD processors unless told to use AVX2. Call this before Paddle loads."""
    with suppress(OSError):
        words = Path("/proc/cpuinfo").read_text(encoding="utf-8").split()
        if "AuthenticAMD" in words and "avx2" in words:
            os.environ.setdefault("MKL_DEBUG_CPU_TYPE", "5")


@contextmanager
def paddle_threads(threads: int | None) -> Iterator[None]:
    """Paddle takes one thread by default. Does nothing for a source that did not load it."""
    paddle = sys.modules.get("paddle")
    set_threads = paddle.base.core.set_num_threads if paddle else lambda _: None
    set_threads(threads or min(os.cpu_count() or 1, _MOST_THREADS))
    try:
        yield
    finally:
        set_threads(1)


@contextmanager
def temporary_home() -> Iterator[None]:
    """Tracing writes below ~, which may be read-only, and tidies up at an exit that a step never makes."""
    before = os.environ.get("HOME")
    with tempfile.TemporaryDirectory() as home:
        os.environ["HOME"] = home
        try:
            yield
        finally:
            if before is None:
                del os.environ["HOME"]
            else:
                os.environ["HOME"] = before


def paddle_reason(error: BaseException) -> str:
    """The line of a Paddle error that says what is wrong, without its call stacks."""
    lines = [line.strip() for line in str(error).rpartition("Summary:")[2].splitlines() if line.strip("- ")]
    telling = [line for line in lines if "Error: " in line or line.startswith("(")]
    return (telling or lines or [type(error).__name__])[0].partition(" (at ")[0]
