"""Writes tables as Markdown, and puts them into a page."""

import os
import platform
import re
from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path

from engine import Table

_CPU = cpuinfo.read_text() if (cpuinfo := Path("/proc/cpuinfo")).exists() else ""
_FEATURES = ("avx2", "avx512_vnni", "amx_int8")


def markdown(tables: Iterable[Table]) -> str:
    blocks = []
    for table in tables:
        lines = [
            f"| {' | '.join(row)} |" for row in (table.columns, ["---"] * len(table.columns), *table.rows)
        ]
        blocks += [f"**{table.title}**", "\n".join(lines)]
    return "\n\n".join([*blocks, _machine()])


def features() -> list[str]:
    """Those of this CPU that decide the speed of int8, the best last."""
    return [flag for flag in _FEATURES if f" {flag}" in _CPU]


def _machine() -> str:
    name = re.search(r"model name\s*: (.*)", _CPU)
    cpu = name[1] if name else platform.machine()
    listed = ", ".join([*features(), f"onnxruntime {version('onnxruntime')}"])
    return f"Measured on {os.cpu_count()} cores of an {cpu} ({listed})."


def update(page: Path, part: str, text: str) -> None:
    """Replace what stands between `<!-- part -->` and `<!-- /part -->`."""
    start, end = f"<!-- {part} -->", f"<!-- /{part} -->"
    before, found, rest = page.read_text(encoding="utf-8").partition(start)
    if not found or end not in rest:
        raise SystemExit(f"{page} has no {start} ... {end} to hold the tables")
    page.write_text(f"{before}{start}\n{text}\n{end}{rest.partition(end)[2]}", encoding="utf-8")
