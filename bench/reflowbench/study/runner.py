"""Running a study: hand out jobs until none is left, and store each outcome as it arrives."""

import math
import time
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import pandas as pd
from rich.console import Console

from reflowbench.errors import FailedCells
from reflowbench.results.format import Results
from reflowbench.results.store import Store
from reflowbench.results.units import Units
from reflowbench.study.display import RunProgress, print_dry_run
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

EXPORT_SECONDS = 60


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
    *,
    deadline: float = math.inf,
    console: Console | None = None,
) -> None:
    """At `deadline`, a time.monotonic(), training pauses and no further job starts."""
    store = Store(folder)
    with store.exclusive():
        queue, progress = JobQueue(plan, store), RunProgress(console or Console(stderr=True))
        progress.say(*(note for data in plan.datasets.values() for note in data.notes()))
        progress.say(*plan.warnings)
        if earlier := keep_earlier_tables(store, identity(plan)):
            progress.say(f"The tables of the previous study are kept in {earlier}.")
        for key, dataset in plan.datasets.items():
            if store.metadata("data", key) is None:
                Units.of(dataset).write(store, key)
        try:
            if queue:
                export(plan, store, queue.failures)
                with progress.showing(queue):
                    _work_through(queue, workers, progress, deadline)
        finally:
            export(plan, store, queue.failures)


def _work_through(
    queue: JobQueue, workers: Workers, progress: RunProgress, deadline: float
) -> None:
    plan, store, packer = queue.plan, queue.store, Packer()
    # Compiled once here, the solvers are only loaded by the workers.
    warm_up()
    running, next_export = 0, time.monotonic() + EXPORT_SECONDS
    while running or (queue and time.monotonic() < deadline):
        while queue and time.monotonic() < deadline and (free := workers.free()):
            job = queue.take(free[0], workers=running + len(free))
            work = job.work(plan, store, deadline - time.monotonic())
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
            export(plan, store, queue.failures)
            # However large the grid, writing tables takes under a twentieth of the time.
            next_export = start + max(EXPORT_SECONDS, 20 * (time.monotonic() - start))
