"""How long a build takes, and how much memory."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.processes import Cost, execute
from benchmarks.tools import NO_TOKENIZER, Subject, Tools, engine_command
from engine import Table


def measure_builds(tools: Tools, subjects: list[Subject]) -> Iterator[Table]:
    rows = []
    for subject in subjects:
        # Both have built it before, so neither is timed on a download.
        tools.ours(subject, without=NO_TOKENIZER)
        tools.olive(subject)
        with tempfile.TemporaryDirectory(dir=tools.work) as scratch:
            folder = Path(scratch)
            commands = engine_command(subject.recipe, folder), tools.olive_command(subject, folder / "olive")
            for state in ("cold", "fully cached"):
                ours, olive = (execute(command, cwd=folder) for command in commands)
                ratios = ours.seconds / olive.seconds, ours.peak_bytes / olive.peak_bytes
                rows.append([subject.name, state, _shown(ours), _shown(olive), *(f"{x:.2f}" for x in ratios)])
    columns = [
        "model",
        "cache",
        "ours, seven steps",
        "Olive, three passes",
        "time / Olive's",
        "memory / Olive's",
    ]
    yield Table(title="Building", columns=columns, rows=rows)


def _shown(cost: Cost) -> str:
    return f"{cost.seconds:.1f} s, {cost.peak_bytes / 1e9:.2f} GB"
