"""What is known of a program, a user's layer or an ONNX file: its config, and what its graph shows."""

import json
from pathlib import Path

from engine import Json

_CONFIG = "config.json"


def write_config(config: Json, folder: Path) -> None:
    (folder / _CONFIG).write_text(json.dumps(config, indent=2), encoding="utf-8")


def read_config(folder: Path) -> Json:
    return dict(json.loads((folder / _CONFIG).read_bytes()))
