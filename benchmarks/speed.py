"""Times every tool's model on the same batches, taking turns so that noise falls on all alike."""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from statistics import median

from benchmarks import limit, workloads
from benchmarks.processes import Model, running
from benchmarks.tools import NO_TOKENIZER, Subject, Tools
from engine import Table

OURS, OLIVE, OPENVINO, LIMIT = "ours", "Olive", "OpenVINO", "products alone"
_ONE_THREAD_ROUNDS = 3  # Those timings vary less, and take longer.
# onnxruntime's threads spin for 50 ms after a run, and would slow the next contender's.
_PAUSE_SECONDS = 0.08

Turn = tuple[str, str]
"""A workload and a contender."""


def measure_speed(tools: Tools, subject: Subject, sentences: list[str], rounds: int) -> Iterator[Table]:
    ours = tools.ours(subject, without=NO_TOKENIZER)
    folder = tools.work / "speed" / subject.name
    models = {OURS: ours, OLIVE: tools.olive(subject), OPENVINO: tools.openvino(subject)}
    models[LIMIT] = limit.products_alone(ours, folder / "products.onnx")
    loads = workloads.speed_workloads(subject.repository, sentences)
    feeds: dict[Turn, Path] = {}
    for name, batches in loads.items():
        tokens = workloads.save(batches, folder / f"{name}.tokens")
        feeds |= {(name, contender): tokens for contender in (OURS, OLIVE, OPENVINO)}
        feeds[name, LIMIT] = workloads.save(limit.feeds(models[LIMIT], batches), folder / f"{name}.levels")

    rows = []
    for threads, count in ((2, rounds), (1, min(rounds, _ONE_THREAD_ROUNDS))):
        seconds = take_turns(models, feeds, threads, count)
        for name, batches in loads.items():
            times = [
                f"{median(seconds[name, who]) / len(batches) * 1e3:.2f}"
                for who in (OURS, OLIVE, OPENVINO, LIMIT)
            ]
            gains = [_ratio(seconds[name, peer], seconds[name, OURS]) for peer in (OLIVE, OPENVINO)]
            rows.append([str(threads), name, *times, *gains])
    columns = ["threads", "workload", OURS, OLIVE, OPENVINO, LIMIT, f"x {OLIVE}", f"x {OPENVINO}"]
    yield Table(title=f"{subject.name}: milliseconds a call", columns=columns, rows=rows)


def take_turns(
    models: dict[str, Model], feeds: dict[Turn, Path], threads: int, rounds: int
) -> dict[Turn, list[float]]:
    seconds = defaultdict(list)
    with ExitStack() as stack:
        runners = {name: stack.enter_context(running(model, threads)) for name, model in models.items()}
        for _ in range(1 + rounds):
            for turn, path in feeds.items():
                time.sleep(_PAUSE_SECONDS)
                seconds[turn].append(runners[turn[1]].seconds(path))
    return {turn: times[1:] for turn, times in seconds.items()}  # The first round warms up.


def _ratio(numerators: list[float], denominators: list[float]) -> str:
    """The median of the rounds' ratios, and their range."""
    ratios = [a / b for a, b in zip(numerators, denominators, strict=True)]
    return f"**{median(ratios):.2f}** ({min(ratios):.2f}-{max(ratios):.2f})"
