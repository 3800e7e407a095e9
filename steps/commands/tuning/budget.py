"""Keeps a search within --budget, by interrupting it as a user would."""

import math
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

_TICK_SECONDS = 0.1


class OutOfTimeError(Exception):
    pass


@dataclass(frozen=True)
class Budget:
    seconds: float = math.inf
    start: float = field(default_factory=time.monotonic)

    @property
    def spent(self) -> float:
        return time.monotonic() - self.start

    @property
    def left(self) -> float:
        return self.seconds - self.spent

    @contextmanager
    def kept(self, may_stop: Callable[[], bool] = lambda: False) -> Iterator[None]:
        """Raises `OutOfTimeError` once the time is up, or sooner if `may_stop` says so."""
        if self.left <= 0 or may_stop():
            raise OutOfTimeError
        stopped = False

        def tick(*_: object) -> None:
            nonlocal stopped
            if not stopped and (self.left <= 0 or may_stop()):
                stopped = True
                raise KeyboardInterrupt

        signal.signal(signal.SIGALRM, tick)
        try:
            if self.seconds < math.inf:
                signal.setitimer(signal.ITIMER_REAL, _TICK_SECONDS, _TICK_SECONDS)
            yield
        except KeyboardInterrupt:
            if stopped:
                raise OutOfTimeError from None
            raise
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
