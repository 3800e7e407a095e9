"""A .safetensors file, from transformers or PaddleNLP."""

from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open

from engine import StepError
from steps.files.damage import damaged


def read_safetensors(path: Path) -> dict[str, NDArray[Any]]:
    try:
        with safe_open(path, "numpy", backend="pread") as file:
            return {name: widen_bfloat16(file.get_tensor(name)) for name in sorted(file.keys())}
    except (AttributeError, TypeError):  # The library looked for a type that NumPy lacks.
        raise StepError(
            f"{path} holds 8-bit or 4-bit floats", hint="Load the checkpoint as it was before quantizing."
        ) from None
    except (OSError, SafetensorError) as error:
        cause = "it is cut short" if "not fully covered" in str(error) else str(error)
        raise damaged(path, "safetensors", cause) from None


def widen_bfloat16(array: NDArray[Any]) -> NDArray[Any]:
    """NumPy has no bfloat16, so Paddle saves its bits as uint16."""
    if array.dtype in (np.uint16, ml_dtypes.bfloat16):
        return np.asarray(array.view(ml_dtypes.bfloat16), np.float32)
    return array
