"""How long a build takes, and how much memory."""

import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import median

from benchmarks.processes import Cost, execute
from benchmarks.tools import NO_TOKENIZER, Subject, Tools, engine_command
from benchmarks.turns import figure
from engine import Table

_STATES = ("cold", "fully cached")


def measure_builds(tools: Tools, subjects: list[Subject], rounds: int) -> Iterator[Table]:
    rows = []
    for subject in subjects:
        # Both have built it before, so neither is timed on a download.
        tools.ours(subject, without=NO_TOKENIZER)
        tools.olive(subject)
        costs = [_one_round(tools, subject) for _ in range(rounds)]
        for state in _STATES:
            ours, olive = zip(*(each[state] for each in costs), strict=True)
            (our_seconds, our_bytes), (olive_seconds, olive_bytes) = _medians(ours), _medians(olive)
            ratios = f"{our_seconds / olive_seconds:.3f}", f"{our_bytes / olive_bytes:.2f}"
            rows.append([subject.name, state, _shown(ours), _shown(olive), *ratios])
    columns = [
        "model",
        "cache",
        "ours, seven steps",
        "Olive, three passes",
        "time / Olive's",
        "memory / Olive's",
    ]
    yield Table(title="Building", columns=columns, rows=rows)


def _one_round(tools: Tools, subject: Subject) -> dict[str, list[Cost]]:
    """By the cache's state, our cost and Olive's."""
    with tempfile.TemporaryDirectory(dir=tools.work) as scratch:
        folder = Path(scratch)
        commands = engine_command(subject.recipe, folder), tools.olive_command(subject, folder / "olive")
        return {state: [execute(command, cwd=folder) for command in commands] for state in _STATES}


def _medians(costs: Sequence[Cost]) -> tuple[float, float]:
    return median(cost.seconds for cost in costs), median(cost.peak_bytes for cost in costs)


def _shown(costs: Sequence[Cost]) -> str:
    (seconds, peak), times = _medians(costs), sorted(cost.seconds for cost in costs)
    return f"{figure(seconds)} s ({figure(times[0])} to {figure(times[-1])}), {peak / 1e9:.2f} GB"
