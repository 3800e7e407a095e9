"""Keeps Paddle's environment variables out of a build, since they are in no cache key."""

import os
import sys


def ignore_paddle_flags() -> None:
    """Call this before Paddle loads. Some flags change what it traces, and FLAGS_enable_pir_api=0 stops it."""
    if "paddle" not in sys.modules:
        for name in [name for name in os.environ if name.startswith("FLAGS_")]:
            del os.environ[name]
