"""The same tasks on a Dask scheduler. Plugins and data travel with them, so no disk is shared."""

import threading
import time
from functools import cache
from typing import Any

import torch

from reflowbench.errors import InputError, ReflowbenchError
from reflowbench.grid.fingerprints import Fingerprints
from reflowbench.grid.shipping import Shipment
from reflowbench.grid.tasks import Failure, execute

CONNECT_SECONDS = 10
# Long enough for a batch queue to start or replace a worker.
NO_WORKER_SECONDS = 1800
_ONE_AT_A_TIME = threading.Lock()


class ClusterWorkers:
    """One task at a time on each worker process. A lost worker's task moves to another."""

    def __init__(self, address: str) -> None:
        try:
            from distributed import Client
        except ImportError as error:
            raise InputError("--scheduler needs Dask: install reflowbench[cluster].") from error
        try:
            self._client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(f"No Dask scheduler answers at {address}: {error}") from error
        self._code = _code_fingerprint()
        self._running: dict[Any, tuple[str, Any]] = {}
        self._members: list[str] = []
        self._last_manned = time.monotonic()
        self._refresh()

    def free(self) -> list[str]:
        return ["cpu"] * len(self._idle())

    def submit(self, ticket: Any, shipment: Shipment) -> None:
        worker = self._idle()[0]
        future = self._client.submit(
            _execute_remotely,
            shipment,
            self._code,
            pure=False,
            workers=worker,
            allow_other_workers=True,
        )
        self._running[future] = (worker, ticket)

    def collect(self) -> list[tuple[Any, Any]]:
        time.sleep(0.02)
        self._refresh()
        ended = []
        for future in [future for future in self._running if future.done()]:
            try:
                outcome = future.result(timeout=CONNECT_SECONDS)
            except TimeoutError:
                # The worker that held the result is gone, and Dask computes it again.
                continue
            except Exception as error:
                outcome = Failure.of(error)
            ended.append((self._running.pop(future)[1], outcome))
        return ended

    def close(self) -> None:
        self._client.close()

    def _idle(self) -> list[str]:
        busy = {worker for worker, _ in self._running.values()}
        return [worker for worker in self._members if worker not in busy]

    def _refresh(self) -> None:
        try:
            self._members = list(self._client.nthreads())
        except (OSError, AttributeError) as error:
            raise ReflowbenchError(
                "The Dask scheduler is gone. Finished cells are kept."
            ) from error
        if self._members:
            self._last_manned = time.monotonic()
        elif time.monotonic() - self._last_manned > NO_WORKER_SECONDS:
            raise ReflowbenchError(
                f"The Dask scheduler has had no worker for {NO_WORKER_SECONDS // 60} minutes. "
                "Finished cells are kept."
            )


def _execute_remotely(shipment: Shipment, code: str) -> Any:
    if _code_fingerprint() != code:
        return Failure("This Dask worker has another version of reflowbench. Install the same one.")
    # A worker that was given a GPU uses it. One task at a time keeps the timings honest.
    with _ONE_AT_A_TIME:
        return execute(shipment, "cuda" if torch.cuda.is_available() else "cpu", 1)


@cache
def _code_fingerprint() -> str:
    return Fingerprints().of_module("reflowbench.grid.tasks")
