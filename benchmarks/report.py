"""Writes tables as Markdown, and puts them into a page."""

import os
import platform
import re
from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path

from engine import Table


def markdown(tables: Iterable[Table]) -> str:
    blocks = []
    for table in tables:
        lines = [
            f"| {' | '.join(row)} |" for row in (table.columns, ["---"] * len(table.columns), *table.rows)
        ]
        blocks += [f"**{table.title}**", "\n".join(lines)]
    return "\n\n".join(blocks)


def machine() -> Table:
    info = Path("/proc/cpuinfo").read_text() if Path("/proc/cpuinfo").exists() else ""
    name = re.search(r"model name\s*: (.*)", info)
    features = [flag for flag in ("avx2", "avx512_vnni", "avx512_bf16", "amx_int8") if f" {flag}" in info]
    row = [
        name[1] if name else platform.machine(),
        str(os.cpu_count()),
        ", ".join(features),
        version("onnxruntime"),
    ]
    return Table(title="Machine", columns=["CPU", "cores", "features", "onnxruntime"], rows=[row])


def update(page: Path, part: str, text: str) -> None:
    """Replace what stands between `<!-- part -->` and `<!-- /part -->`."""
    start, end = f"<!-- {part} -->", f"<!-- /{part} -->"
    before, found, rest = page.read_text(encoding="utf-8").partition(start)
    if not found or end not in rest:
        raise SystemExit(f"{page} has no {start} ... {end} to hold the tables")
    page.write_text(f"{before}{start}\n{text}\n{end}{rest.partition(end)[2]}", encoding="utf-8")
