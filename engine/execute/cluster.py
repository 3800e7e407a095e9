"""Runs jobs on a Dask cluster. Dask carries a job's description; its bytes go through the remote cache."""

import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from threading import Event
from typing import Any

from engine.api.context import Listener
from engine.cache.session import Cache, LostBlobsError
from engine.errors import EngineError, UsageError
from engine.execute.job import Job, StepFailedError
from engine.execute.local import Done
from engine.execute.parcel import Parcel, Receipt, deliver, wrap
from engine.execute.process import POLL_SECONDS
from engine.redact import redact

CONNECT_SECONDS = 10
WORKER_SECONDS = 60


@contextmanager
def connect(address: str, cache: Cache) -> Iterator["Cluster"]:
    try:
        import distributed
    except ImportError:
        hint = "Install the extra `cluster`, here and on the workers."
        raise UsageError("--scheduler needs Dask, which is not installed", hint=hint) from None
    try:
        client = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        hint = "Start it with `dask scheduler`, and give its address as tcp://host:port."
        raise EngineError(f"cannot reach the scheduler at {redact(address)}: {error}", hint=hint) from None
    try:
        yield Cluster(client, cache)
    finally:
        client.close()


class Cluster:
    def __init__(self, client: Any, cache: Cache) -> None:
        self._client, self._cache = client, cache
        self._wait_for_a_worker()

    @property
    def slots(self) -> int:
        return max(1, sum(self._client.nthreads().values()))

    def execute(self, job: Job, listener: Listener, stop: Event, recheck: Callable[[], None]) -> Done:
        parcel = wrap(job, self._cache)
        recheck()
        self._require_remote()
        receipt = self._send(parcel, listener, stop)
        for message in receipt.warnings:
            listener.warn(f"{receipt.worker}: {message}")
        if receipt.lost:
            # This machine may have good copies of what the worker found damaged on the remote.
            self._cache.distrust_remote(receipt.lost)
            self._cache.upload(receipt.lost)
            raise LostBlobsError
        if isinstance(receipt.outcome, EngineError):
            raise receipt.outcome
        assert receipt.outcome is not None
        self._cache.trust_remote(receipt.outcome.result.files.values())
        self._cache.store.write_result(receipt.outcome.result, self._cache.folder)
        return receipt.outcome

    def _send(self, parcel: Parcel, listener: Listener, stop: Event) -> Receipt:
        # Dask runs a task again elsewhere when its worker dies.
        future = self._client.submit(deliver, parcel, key=f"{parcel.job.step}-{uuid.uuid4().hex}")
        listener.progress("on the cluster", None, None, "")
        try:
            polls = 0
            while not future.done():
                if stop.wait(POLL_SECONDS):
                    raise CancelledError
                if (polls := polls + 1) % 100 == 0:
                    self._wait_for_a_worker(stop)
            receipt: Receipt = future.result()
        except EngineError:
            raise
        except Exception as error:  # Dask passes on whatever a worker or a connection raised.
            if stop.is_set():
                raise CancelledError from None
            hint = "See the workers' logs. Each needs the same packages as this machine."
            message = f"the cluster could not run it: {type(error).__name__}: {error}"
            raise StepFailedError(message, hint=hint) from None
        finally:
            with suppress(Exception):
                future.cancel()
        return receipt

    def _wait_for_a_worker(self, stop: Event | None = None) -> None:
        for _ in range(WORKER_SECONDS):
            if self._client.nthreads() or (stop or Event()).wait(1):
                return
        hint = "Start one with `dask worker ADDRESS`."
        raise EngineError(f"the cluster has had no worker for {WORKER_SECONDS} seconds", hint=hint)

    def _require_remote(self) -> None:
        if not (self._cache.remote and self._cache.remote.working):
            hint = "Mend the remote cache, or run without --scheduler."
            raise StepFailedError("its inputs cannot reach a worker without the remote cache", hint=hint)
