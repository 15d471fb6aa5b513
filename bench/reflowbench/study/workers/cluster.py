"""The same jobs on a Dask scheduler. Plugins and data travel with them, so no disk is shared."""

import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from reflowbench.errors import InputError, ReflowbenchError
from reflowbench.study.workers import remote
from reflowbench.study.workers.hardware import say
from reflowbench.study.workers.packing import PackedJob
from reflowbench.study.workers.work import Failure

CONNECT_SECONDS = 10
# Long enough for a batch queue to start or replace a worker.
NO_WORKER_SECONDS = 1800
# The longest jobs go out first, so they wait this long for a GPU that is being tried.
TRIAL_WAIT_SECONDS = 30
MOST_WORKERS_LOST = 3


@dataclass
class _Pending:
    ticket: Any
    packed: PackedJob
    workers_lost: int = 0


@dataclass
class _Worker:
    address: str
    candidates: dict[str, int] = field(default_factory=dict)
    """The GPUs that it may use: the number under which it sees each, by UUID."""
    gpu: str | None = None
    """The one that it has to itself."""
    future: Any = None
    on_answer: Callable[["_Worker", Any], None] | None = None
    job: _Pending | None = None
    unfit: str | None = None
    """Why it takes no more jobs."""


class ClusterWorkers:
    """One job at a time on each worker process and on each GPU.

    Every job is pinned to its worker, since Dask knows nothing of GPUs and would move it. So a
    lost worker's job is moved from here. `gpus` are numbers among those that each worker sees.
    """

    def __init__(self, address: str, gpus: Sequence[int] | None = None) -> None:
        try:
            from distributed import Client
        except ImportError as error:
            raise InputError("--scheduler needs Dask: install reflowbench[cluster].") from error
        try:
            self._client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(f"No Dask scheduler answers at {address}: {error}") from error
        self._gpus = None if gpus is None else list(gpus)
        self._workers: dict[str, _Worker] = {}
        self._waiting: deque[_Pending] = deque()
        self._ended: list[tuple[Any, Any]] = []
        self._last_manned = self._last_trial = time.monotonic()
        self._refresh()

    @property
    def gpus(self) -> int:
        return sum(bool(worker.gpu) for worker in self._workers.values())

    def free(self) -> list[str]:
        return ["cuda" if worker.gpu else "cpu" for worker in self._idle()]

    def submit(self, ticket: Any, packed: PackedJob) -> None:
        self._start(self._idle()[0], _Pending(ticket, packed))

    def collect(self) -> list[tuple[Any, Any]]:
        time.sleep(0.02)
        self._refresh()
        for worker in list(self._workers.values()):
            if worker.future is not None and worker.future.done():
                self._hear(worker)
        self._share_gpus()
        while self._waiting and (idle := self._idle()):
            self._start(idle[0], self._waiting.popleft())
        ended, self._ended = self._ended, []
        return ended

    def close(self) -> None:
        self._client.close()

    def _idle(self) -> list[_Worker]:
        workers = self._workers.values()
        trying = any(worker.on_answer == self._tried for worker in workers)
        if trying and time.monotonic() < self._last_trial + TRIAL_WAIT_SECONDS:
            return []
        idle = (worker for worker in workers if worker.future is None and not worker.unfit)
        return sorted(idle, key=lambda worker: worker.gpu is None)

    def _refresh(self) -> None:
        try:
            members = list(self._client.nthreads())
        except (OSError, AttributeError) as error:
            raise ReflowbenchError(
                "The Dask scheduler is gone. Finished cells are kept."
            ) from error
        for address in self._workers.keys() - members:
            self._lose(self._workers[address])
        for address in members:
            if address not in self._workers:
                worker = self._workers[address] = _Worker(address)
                code = remote.code_fingerprint()
                self._ask(worker, self._surveyed, remote.survey, code, self._gpus)
        reasons = [worker.unfit for worker in self._workers.values()]
        if reasons and all(reasons):
            raise ReflowbenchError(
                f"No Dask worker can take a job. {reasons[0]} Finished cells are kept."
            )
        if members:
            self._last_manned = time.monotonic()
        elif time.monotonic() - self._last_manned > NO_WORKER_SECONDS:
            raise ReflowbenchError(
                f"The Dask scheduler has had no worker for {NO_WORKER_SECONDS // 60} minutes. "
                "Finished cells are kept."
            )

    def _share_gpus(self) -> None:
        """Give each GPU that is nobody's to an idle worker that sees it, on trial."""
        for worker in self._workers.values():
            if worker.future is None and not (worker.gpu or worker.unfit):
                taken = {other.gpu for other in self._workers.values()}
                worker.gpu = next((gpu for gpu in worker.candidates if gpu not in taken), None)
                if worker.gpu:
                    self._last_trial = time.monotonic()
                    self._ask(worker, self._tried, remote.fault, worker.candidates[worker.gpu])

    def _start(self, worker: _Worker, job: _Pending) -> None:
        worker.job = job
        number = worker.candidates[worker.gpu] if worker.gpu else None
        self._ask(worker, self._finished, remote.execute_on, job.packed, number)

    def _ask(self, worker: _Worker, on_answer: Callable[[_Worker, Any], None], *call: Any) -> None:
        worker.future = self._client.submit(*call, pure=False, workers=[worker.address])
        worker.on_answer = on_answer

    def _hear(self, worker: _Worker) -> None:
        from distributed import KilledWorker

        try:
            answer = worker.future.result(timeout=CONNECT_SECONDS)
        except TimeoutError:
            # The answer is still on its way, or its worker has just been lost.
            return
        except KilledWorker:
            self._lose(worker)
            return
        except Exception as error:
            answer = Failure.of(error)
        on_answer, worker.on_answer, worker.future = worker.on_answer, None, None
        if on_answer:
            on_answer(worker, answer)

    def _surveyed(self, worker: _Worker, answer: tuple[dict[str, int], str] | Failure) -> None:
        if isinstance(answer, Failure):
            self._dismiss(worker, answer.error)
            return
        worker.candidates, remark = answer
        if remark:
            say(f"Dask worker {worker.address} uses its core: {remark}.")

    def _tried(self, worker: _Worker, fault: Failure | None) -> None:
        if fault and worker.gpu:
            number, worker.gpu = worker.candidates.pop(worker.gpu), None
            say(
                f"GPU {number} of Dask worker {worker.address} cannot run a kernel "
                f"({fault.error}), so the worker goes on without it."
            )

    def _finished(self, worker: _Worker, answer: tuple[Any, str | None] | Failure) -> None:
        outcome, unfit = (answer, None) if isinstance(answer, Failure) else answer
        if worker.job:
            self._ended.append((worker.job.ticket, outcome))
        worker.job = None
        if unfit:
            self._dismiss(worker, unfit)

    def _dismiss(self, worker: _Worker, reason: str) -> None:
        worker.unfit, worker.gpu = reason, None
        say(f"Dask worker {worker.address} takes no more jobs. {reason}")

    def _lose(self, worker: _Worker) -> None:
        del self._workers[worker.address]
        if worker.future is not None:
            worker.future.cancel()
        if job := worker.job:
            job.workers_lost += 1
            if job.workers_lost < MOST_WORKERS_LOST:
                self._waiting.append(job)
            else:
                message = f"Its worker died {job.workers_lost} times: it crashed or was killed."
                self._ended.append((job.ticket, Failure(message)))
