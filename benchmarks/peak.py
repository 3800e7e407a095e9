"""How much of the CPU's int8 peak a model's linear layers reach."""

import ctypes
import json
import os
import time
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from unittest import mock

from benchmarks.processes import Model
from steps.kernels.build import PATHS, run_compiler
from steps.model.tensor import Tensors
from steps.targets import TARGETS, this_machine
from tests.hub import hub_folder

_TARGET = next(target for target in TARGETS if target == this_machine())
_ROUNDS = 4_000_000
# A neighbour on a shared machine can slow a core for seconds, and a low peak would flatter the model.
_SECONDS = 10


def paths_here(compiled: Model) -> list[str]:
    """Those that this CPU runs, the fastest first."""
    chosen = ctypes.CDLL(str(compiled.library)).engine_kernels_path
    chosen.restype = ctypes.c_char_p

    def runs(path: str) -> bool:
        with mock.patch.dict(os.environ, ENGINE_KERNELS=path):
            return chosen() is not None

    return list(filter(runs, PATHS[_TARGET]))


def peak(work: Path, path: str, threads: int) -> float:
    """Operations a second, at the best of many short tries."""
    function = getattr(_instructions(work), path.replace("-", "_"))
    function.argtypes, function.restype = [ctypes.c_int64], ctypes.c_double
    rates, end = [], time.perf_counter() + _SECONDS
    with ThreadPoolExecutor(threads) as pool:
        while (start := time.perf_counter()) < end:
            rates.append(sum(pool.map(function, [_ROUNDS] * threads)) / (time.perf_counter() - start))
    return float(max(rates))


def operations(repository: str, batches: list[Tensors]) -> float:
    """Of the blocks' linear layers, on real tokens."""
    config = json.loads((hub_folder(repository, "config.json") / "config.json").read_text())
    hidden, matrices = config["hidden_size"], 3 if config["model_type"] == "modernbert" else 2
    weights = config["num_hidden_layers"] * hidden * (4 * hidden + matrices * config["intermediate_size"])
    return float(2 * weights * sum(batch["attention_mask"].sum() for batch in batches))


@cache
def _instructions(work: Path) -> ctypes.CDLL:
    source, library = Path(__file__).with_name("peak.c"), work / "peak.so"
    run_compiler(
        _TARGET, work, "-O2", "-Wall", "-Werror", "-shared", "-nostdlib", "-lc", source, "-o", library
    )
    return ctypes.CDLL(str(library))
