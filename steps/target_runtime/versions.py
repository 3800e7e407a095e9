"""The releases of onnxruntime that the table knows. `scripts/runtimes` writes it."""

import json
import re
from functools import cache
from pathlib import Path

from engine import Json

TABLE = Path(__file__).with_name("runtimes.json")


@cache
def table() -> Json:
    content: Json = json.loads(TABLE.read_bytes())
    return content


def known_versions() -> list[str]:
    """Oldest first."""
    return list(table()["runtimes"])


def minor(version: str) -> str:
    return ".".join(version.split(".")[:2])


def numbers(version: str) -> tuple[int, ...]:
    return tuple(map(int, minor(version).split(".")))


def check_version(version: str) -> str:
    if not re.fullmatch(r"[1-9][0-9]*(\.(0|[1-9][0-9]*)){1,2}", version):
        raise ValueError(f'"{version}" is not a version of onnxruntime. Write one such as 1.17 or 1.17.3')
    oldest, *_, newest = known_versions()
    if numbers(version) < numbers(oldest):
        raise ValueError(
            f"onnxruntime {version} is older than {oldest}, the oldest whose operators are known. "
            f"Deploy to {oldest} or later, or leave this step out and try the release there yourself"
        )
    if minor(version) not in known_versions():
        raise ValueError(
            f"onnxruntime {version} is newer than {newest}, the newest whose operators are known. "
            f"Declare {newest}: later versions load what it loads"
        )
    return version
