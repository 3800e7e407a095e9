"""Keeps every core busy with NumPy."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from threadpoolctl import threadpool_limits

T = TypeVar("T")
R = TypeVar("R")

_MOST_THREADS = 4  # Each holds a batch's activations.


def side_by_side(work: Callable[[T], R], items: Sequence[T], threads: int | None = None) -> Iterator[R]:
    """`map` on several threads. BLAS's own would serve only the products, and crawl on a busy machine."""
    with threadpool_limits(1), ThreadPoolExecutor(min(_MOST_THREADS, threads or os.cpu_count() or 1)) as pool:
        yield from pool.map(work, items)
