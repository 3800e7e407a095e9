"""The one encoder that every checkpoint format is read into.

A checkpoint (`store`) holds a config in its own key names and tensors under one naming (`tensors`).
`resolve` checks the two against each other, `plan` picks a head and a signature, and `layer` computes it.
What differs between models is data, in `families` and `namings`.
"""

from pathlib import Path
from typing import Literal

Pooling = Literal["mean", "cls", "max", "mean_sqrt_len_tokens", "weightedmean", "lasttoken"]

CONTENTS_FILE = "checkpoint.json"


def is_encoder(folder: Path) -> bool:
    """Whether an artifact's folder holds an encoder checkpoint."""
    return (folder / CONTENTS_FILE).is_file()
