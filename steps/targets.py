"""The machines that a compiled model's library can be built for."""

import platform
import sys
from typing import Literal, get_args

Target = Literal["linux-x86_64", "linux-aarch64"]
TARGETS: tuple[Target, ...] = get_args(Target)
KERNELS = "kernels"
"""The libraries' folder, in an artifact and in a release."""
OPERATORS = "engine.kernels"
"""The domain of the libraries' operator."""
OLDEST_ONNXRUNTIME = "1.17"


def library_name(target: str) -> str:
    return f"{KERNELS}/{target}.so"


def this_machine() -> str:
    return f"{sys.platform}-{platform.machine()}"
