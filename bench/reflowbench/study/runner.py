"""Running a study: hand out jobs until none is left, and store each outcome as it arrives."""

import math
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path

import pandas as pd
from rich.console import Console

from reflowbench.errors import FailedCells
from reflowbench.results.format import Results
from reflowbench.results.store import Store
from reflowbench.results.units import Units
from reflowbench.study.display import RunProgress, print_dry_run, stock
from reflowbench.study.export import export, keep_earlier_tables
from reflowbench.study.manifest import identity
from reflowbench.study.plan import Plan
from reflowbench.study.queue import JobQueue
from reflowbench.study.workers.cluster import ClusterWorkers
from reflowbench.study.workers.hardware import choose_slots
from reflowbench.study.workers.local import LocalWorkers, Workers
from reflowbench.study.workers.packing import Packer
from reflowbench.study.workers.work import Failure
from reflowbench.transport.warmup import warm_up

EXPORT_SECONDS, PAUSING_SECONDS = 60, 0.5


def checked_metrics(results: Results) -> pd.DataFrame:
    if failures := results.manifest["failures"]:
        raise FailedCells(failures, results.metrics)
    return results.metrics


def dry_run(plan: Plan, folder: Path, cpus: int | None, gpus: Sequence[int] | None) -> None:
    print_dry_run(JobQueue(plan, Store(folder)), len(choose_slots(cpus, gpus)), Console())


def run_plan(
    plan: Plan,
    folder: Path,
    *,
    cpus: int | None = None,
    gpus: Sequence[int] | None = None,
    scheduler: str | None = None,
) -> None:
    workers: Workers = (
        ClusterWorkers(scheduler, gpus) if scheduler else LocalWorkers(choose_slots(cpus, gpus))
    )
    with closing(workers):
        run_on(workers, plan, folder)


def run_on(
    workers: Workers,
    plan: Plan,
    folder: Path,
    progress: RunProgress | None = None,
    deadline: float = math.inf,
) -> None:
    store, progress = Store(folder), progress or RunProgress(Console(stderr=True))
    with store.exclusive():
        queue = JobQueue(plan, store)
        open_folder(plan, store, progress)

        def write_tables() -> None:
            export(plan, store, queue.failures)

        try:
            if queue:
                write_tables()
                progress.say(stock(queue))
                work_through(queue, workers, progress, deadline, write_tables)
        finally:
            write_tables()


def open_folder(plan: Plan, store: Store, progress: RunProgress) -> None:
    """Say what was read, keep another study's tables, and store the data's units."""
    progress.say(*(note for data in plan.datasets.values() for note in data.notes()))
    progress.say(*plan.warnings)
    if earlier := keep_earlier_tables(store, identity(plan)):
        progress.say(f"The tables of the previous study are kept in {earlier}.")
    for key, dataset in plan.datasets.items():
        if store.metadata("data", key) is None:
            Units.of(dataset).write(store, key)


def work_through(
    queue: JobQueue,
    workers: Workers,
    progress: RunProgress,
    deadline: float,
    write_tables: Callable[[], None] = lambda: None,
) -> None:
    """Training pauses just before `deadline`, a time.monotonic(). No job is waited for after it."""
    plan, store, packer, pause = queue.plan, queue.store, Packer(), deadline - PAUSING_SECONDS
    # Compiled once here, the solvers are only loaded by the workers.
    warm_up()
    running, next_export = 0, time.monotonic() + EXPORT_SECONDS
    with progress.showing(queue):
        while (running or queue) and time.monotonic() < (deadline if running else pause):
            while queue and time.monotonic() < pause and (free := workers.free()):
                if not (job := queue.take(free[0], running + len(free), workers.gpus)):
                    break
                work = job.work(plan, store, pause - time.monotonic())
                try:
                    packed = packer.pack(work, plan.datasets[job.dataset_key])
                except Exception as error:
                    queue.settle(job, Failure.of(error))
                else:
                    workers.submit(job, packed)
                    running += 1
            for job, outcome in workers.collect():
                queue.settle(job, outcome)
                running -= 1
            progress.update(queue)
            if (start := time.monotonic()) > next_export:
                write_tables()
                # However large the grid, writing tables takes under a twentieth of the time.
                next_export = start + max(EXPORT_SECONDS, 20 * (time.monotonic() - start))
