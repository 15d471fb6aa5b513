"""Local workers: one joblib (loky) process a slot, so that a crash takes one job with it."""

import os
import warnings
from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from dataclasses import replace
from typing import Any, Protocol

from joblib.externals.loky import ProcessPoolExecutor

from reflowbench.study.workers.hardware import Slot
from reflowbench.study.workers.orphan import follow
from reflowbench.study.workers.packing import PackedJob
from reflowbench.study.workers.work import Failure, execute


class Workers(Protocol):
    @property
    def gpus(self) -> int:
        """How many workers have a GPU, idle or not."""

    def free(self) -> list[str]:
        """The device type of each idle worker; `submit` takes the first."""

    def submit(self, ticket: Any, packed: PackedJob) -> None: ...

    def collect(self) -> list[tuple[Any, Any]]:
        """Wait a short while; the tickets and outcomes of the jobs that have ended."""

    def close(self) -> None: ...


class LocalWorkers:
    """Processes start with their first job, and are sent a data set only if they lack it."""

    def __init__(self, slots: Sequence[Slot]) -> None:
        self.slots = slots
        self._executors: dict[int, ProcessPoolExecutor] = {}
        # For each slot, the data set that was sent last and the id of the process that got it.
        self._datasets: dict[int, tuple[bytes | None, int]] = {}
        self._running: dict[Future[Any], tuple[int, Any, PackedJob]] = {}
        # loky replaces a process that has grown by 300 MB, which a large data set is enough for.
        warnings.filterwarnings("ignore", "A worker stopped while some jobs", module=".*loky")

    @property
    def gpus(self) -> int:
        return sum(slot.gpu is not None for slot in self.slots)

    def free(self) -> list[str]:
        return [self.slots[index].device for index in self._idle()]

    def submit(self, ticket: Any, packed: PackedJob) -> None:
        self._send(self._idle()[0], ticket, packed)

    def collect(self) -> list[tuple[Any, Any]]:
        ended = []
        for future in wait(self._running, timeout=0.5, return_when=FIRST_COMPLETED).done:
            index, ticket, packed = self._running.pop(future)
            self._datasets.pop(index, None)
            try:
                answer = future.result()
            except BrokenExecutor as error:
                message = "Its worker died: it crashed, was killed or ran out of memory."
                outcome = Failure(message, Failure.of(error).traceback)
                self._retire(index)
            else:
                if answer is None:
                    self._send(index, ticket, packed)
                    continue
                process, outcome = answer
                if not isinstance(outcome, Failure):
                    self._datasets[index] = (packed.dataset, process)
                elif self.slots[index].gpu:
                    # A CUDA error poisons the process for good.
                    self._retire(index)
            ended.append((ticket, outcome))
        return ended

    def close(self) -> None:
        for index in list(self._executors):
            self._retire(index)

    def _idle(self) -> list[int]:
        busy = {index for index, _, _ in self._running.values()}
        return [index for index in range(len(self.slots)) if index not in busy]

    def _send(self, index: int, ticket: Any, packed: PackedJob) -> None:
        slot = self.slots[index]
        if index not in self._executors:
            self._executors[index] = ProcessPoolExecutor(
                1, initializer=follow, initargs=(os.getpid(),), env=slot.environment()
            )
        dataset, holder = self._datasets.get(index, (None, None))
        held = dataset is packed.dataset
        sent = (replace(packed, dataset=None), holder) if held else (packed, None)
        try:
            future = self._executors[index].submit(_execute_in, *sent, slot)
        except BrokenExecutor:
            # It died while idle, which is no fault of this job.
            self._retire(index)
            self._send(index, ticket, packed)
        else:
            self._running[future] = (index, ticket, packed)

    def _retire(self, index: int) -> None:
        self._datasets.pop(index, None)
        self._executors.pop(index).shutdown(kill_workers=True)


def _execute_in(packed: PackedJob, holder: int | None, slot: Slot) -> tuple[int, Any] | None:
    """This process's id and the outcome; None if the data set went to a process since replaced."""
    if holder not in (None, os.getpid()):
        return None
    return os.getpid(), execute(packed, slot.device, slot.threads)
