"""Times models on the user's own rows. They take turns, so that a slow minute is slow for all."""

import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np
import psutil

from engine import EngineError, PinContext
from steps.commands.tuning.rows import feeder, rows_of
from steps.commands.tuning.trials import Trial
from steps.onnx.session import RUNTIME_ERRORS, open_session
from steps.samples.batches import (
    fixed_batch,
)

ROUNDS, CLEAR_ROUNDS, MARGIN = 12, 10, 0.03
_MOST_CALLS = 32
_TURN_SECONDS = 0.4
_PAUSE_SECONDS = 0.06  # onnxruntime's threads spin for 50 ms after a call, and would slow the next model.


@dataclass(frozen=True)
class Rounds:
    rows: int
    """In a call."""
    seconds: list[float] = field(default_factory=list)
    """For each round, the mean time of a row. In one round, all models get the same rows."""

    @property
    def latency_ms(self) -> float:
        return 1000 * self.rows * statistics.median(self.seconds)

    @property
    def rows_per_second(self) -> float:
        return 1 / statistics.median(self.seconds)

    def speedups(self, other: "Rounds") -> list[float]:
        return [theirs / ours for ours, theirs in zip(self.seconds, other.seconds, strict=True)]

    def beats(self, other: "Rounds") -> bool:
        """Beyond the noise."""
        return sum(speedup > 1 + MARGIN for speedup in self.speedups(other)) >= CLEAR_ROUNDS


@dataclass(frozen=True)
class Timing:
    latency: Rounds
    throughput: Rounds


@dataclass(frozen=True)
class Workload:
    batch_size: int | None
    threads: int | None

    @property
    def sizes(self) -> tuple[int, ...]:
        """For latency, and for throughput if that differs."""
        return (self.batch_size,) if self.batch_size else (1, 32)


def time_trials(
    trials: Sequence[Trial], workload: Workload, seconds: float, context: PinContext
) -> dict[str, Timing]:
    """By the candidates' names. It aims to take no more than `seconds`."""
    runners = [_Runner(trial, workload, context) for trial in trials]
    turn = min(_TURN_SECONDS, seconds / (ROUNDS * len(runners) * len(workload.sizes)))
    kinds = range(len(workload.sizes))
    for runner in runners:
        runner.run(0, [0])
    slowest = [max(runner.run(kind, [0]) for runner in runners) for kind in kinds]
    calls = [min(_MOST_CALLS, max(1, int(turn / each))) for each in slowest]
    with _watching_the_machine(context.warn):
        for number in range(ROUNDS):
            first = number % len(runners)
            for runner in runners[first:] + runners[:first]:
                time.sleep(_PAUSE_SECONDS)
                runner.run(0, [0])  # Wakes its threads, and brings its weights near.
                for kind, (rounds, count) in enumerate(zip(runner.rounds, calls, strict=True)):
                    took = runner.run(kind, range(number * count, (number + 1) * count))
                    rounds.seconds.append(took / (count * rounds.rows))
    return {runner.name: Timing(runner.rounds[0], runner.rounds[-1]) for runner in runners}


class _Runner:
    def __init__(self, trial: Trial, workload: Workload, context: PinContext) -> None:
        model, options = trial.model, trial.candidate.validation
        assert model is not None
        self.name = trial.candidate.name
        fixed = None if workload.batch_size else fixed_batch(model.info)
        self.rounds = [Rounds(fixed or size) for size in workload.sizes]
        count, self._feeds = feeder(model, rows_of(trial, context))
        self._order = np.random.default_rng(0).permutation(count)
        self._session = open_session(
            model.path,
            extensions="ai.onnx.contrib" in model.info.opsets,
            library=model.library,
            threads=workload.threads or options.threads or 0,
            quiet=True,
        )

    def run(self, kind: int, batches: Sequence[int]) -> float:
        """The seconds that those batches take."""
        size = self.rounds[kind].rows
        places = (np.arange(batch * size, (batch + 1) * size) for batch in batches)
        feeds = [self._feeds(self._order.take(each, mode="wrap").tolist()) for each in places]
        start = time.perf_counter()
        try:
            for each in feeds:
                self._session.run(None, each)
        except RUNTIME_ERRORS as error:
            message = f"{self.name} cannot run a batch of {size}: {error}"
            raise EngineError(message, hint="Give another --batch-size.") from None
        return time.perf_counter() - start


@contextmanager
def _watching_the_machine(warn: Callable[[str], None]) -> Iterator[None]:
    def others() -> float:
        times = psutil.cpu_times()
        return float(times.user + times.nice + times.system) - time.process_time()

    start, before = time.monotonic(), others()
    yield
    cores = (others() - before) / (time.monotonic() - start)
    if cores > 0.25 * (psutil.cpu_count() or 1):
        warn(
            f"other programs kept {cores:.1f} cores busy while the candidates were timed. Run it again alone."
        )
