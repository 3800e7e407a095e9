"""Times models on the same batches, taking turns so that noise falls on all alike."""

import time
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path
from statistics import median

from benchmarks import workloads
from benchmarks.processes import Model, running
from steps.model.tensor import Tensors

# onnxruntime's threads spin for 50 ms after a run, and would slow the next contender's.
_PAUSE_SECONDS = 0.08


def take_turns(
    models: dict[str, Model], loads: dict[str, list[Tensors]], folder: Path, threads: int, rounds: int
) -> dict[str, dict[str, float]]:
    """By workload and model, the median milliseconds for one call."""
    files = {load: workloads.save(batches, folder / f"{load}.tokens") for load, batches in loads.items()}
    seconds = defaultdict(list)
    with ExitStack() as stack:
        runners = {name: stack.enter_context(running(model, threads)) for name, model in models.items()}
        for _ in range(1 + rounds):
            for load, file in files.items():
                for name, runner in runners.items():
                    time.sleep(_PAUSE_SECONDS)
                    seconds[load, name].append(runner.seconds(file))
    # The first round warms up.
    return {
        load: {name: median(seconds[load, name][1:]) / len(batches) * 1e3 for name in models}
        for load, batches in loads.items()
    }


def figure(duration: float) -> str:
    return f"{duration:.{2 if duration < 10 else 1 if duration < 100 else 0}f}"
