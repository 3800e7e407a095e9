"""Paddle's defaults make the source several times slower than it need be, and it is most of validation."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_MOST_THREADS = 4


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
