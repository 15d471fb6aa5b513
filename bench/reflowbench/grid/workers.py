"""Local workers: one joblib (loky) process a slot, so that a crash takes one task with it."""

import os
from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from dataclasses import replace
from typing import Any, Protocol

from joblib.externals.loky import ProcessPoolExecutor

from reflowbench.grid.hardware import Slot
from reflowbench.grid.orphan import follow
from reflowbench.grid.shipping import Shipment
from reflowbench.grid.tasks import Failure, execute


class Workers(Protocol):
    def free(self) -> list[str]:
        """The device type of each idle worker; `submit` takes the first."""

    def submit(self, ticket: Any, shipment: Shipment) -> None: ...

    def collect(self) -> list[tuple[Any, Any]]:
        """Wait a short while; the tickets and outcomes of the tasks that have ended."""

    def close(self) -> None: ...


class LocalWorkers:
    """Processes start with their first task."""

    def __init__(self, slots: Sequence[Slot]) -> None:
        self.slots = slots
        self._executors: dict[int, ProcessPoolExecutor] = {}
        self._datasets: dict[int, bytes | None] = {}
        self._running: dict[Future[Any], tuple[int, Any]] = {}

    def free(self) -> list[str]:
        return [self.slots[index].device for index in self._idle()]

    def submit(self, ticket: Any, shipment: Shipment) -> None:
        index = self._idle()[0]
        slot = self.slots[index]
        if index not in self._executors:
            self._executors[index] = ProcessPoolExecutor(
                1, initializer=follow, initargs=(os.getpid(),), env=slot.environment()
            )
        held = self._datasets.get(index) is shipment.dataset
        sent = replace(shipment, dataset=None) if held else shipment
        try:
            future = self._executors[index].submit(execute, sent, slot.device, slot.threads)
        except BrokenExecutor:
            # It died while idle, which is no fault of this task.
            self._retire(index)
            self.submit(ticket, shipment)
        else:
            self._running[future] = (index, ticket)
            self._datasets[index] = shipment.dataset

    def collect(self) -> list[tuple[Any, Any]]:
        ended = []
        for future in wait(self._running, timeout=0.5, return_when=FIRST_COMPLETED).done:
            index, ticket = self._running.pop(future)
            try:
                outcome = future.result()
            except BrokenExecutor as error:
                message = "Its worker died: it crashed, was killed or ran out of memory."
                outcome = Failure(message, Failure.of(error).traceback)
                self._retire(index)
            else:
                # A CUDA error poisons the process for good.
                if isinstance(outcome, Failure) and self.slots[index].gpu:
                    self._retire(index)
            if isinstance(outcome, Failure):
                self._datasets.pop(index, None)
            ended.append((ticket, outcome))
        return ended

    def close(self) -> None:
        for index in list(self._executors):
            self._retire(index)

    def _idle(self) -> list[int]:
        busy = {index for index, _ in self._running.values()}
        return [index for index in range(len(self.slots)) if index not in busy]

    def _retire(self, index: int) -> None:
        self._datasets.pop(index, None)
        self._executors.pop(index).shutdown(kill_workers=True)
