"""Keeps Paddle's environment variables out of a build, since they are in no cache key."""

import os
import sys


def ignore_paddle_flags() -> None:
    """Call this before Paddle loads. With FLAGS_enable_pir_api=0, for one, it cannot trace the encoder."""
    if "paddle" not in sys.modules:
        for name in [name for name in os.environ if name.startswith("FLAGS_")]:
            del os.environ[name]
