"""What a study shows in the terminal: progress with the time left, or the dry run's list."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from reflowbench.study.queue import JobQueue

LOG_SECONDS = 30


class RunProgress:
    """A bar on a terminal; in a log, a line every LOG_SECONDS."""

    def __init__(self, console: Console) -> None:
        self.console = console
        self.interactive = console.is_terminal or console.is_jupyter
        columns = (TimeElapsedColumn(), BarColumn(), TextColumn("{task.description}"))
        self.bar = Progress(*columns, console=console, disable=not self.interactive)

    def say(self, *lines: str) -> None:
        for line in lines:
            self.console.print(line, markup=False, highlight=False, emoji=False, soft_wrap=True)

    @contextmanager
    def showing(self, queue: JobQueue) -> Iterator[None]:
        self.start = self.logged = time.monotonic()
        self.task = self.bar.add_task("", total=queue.remaining)
        self.work = queue.remaining
        with self.bar:
            yield
            self.bar.update(self.task, completed=self.work)
        self.bar.remove_task(self.task)

    def update(self, queue: JobQueue) -> None:
        self.say(*queue.warnings)
        queue.warnings.clear()
        now, done, cells = time.monotonic(), self.work - queue.remaining, queue.plan.cell_count
        status = f"{cells - queue.cells_left:,}/{cells:,} cells"
        if done > 0 and queue.cells_left:
            status += f", about {_clock((now - self.start) * queue.remaining / done)} left"
        self.bar.update(self.task, completed=done, description=status)
        if not self.interactive and now - self.logged > LOG_SECONDS:
            self.say(status)
            self.logged = now


def print_dry_run(queue: JobQueue, workers: int, console: Console) -> None:
    plan, say = queue.plan, RunProgress(console).say
    say(*(note for data in plan.datasets.values() for note in data.notes()), *plan.warnings)
    for run in plan.reported:
        missing = sorted(queue.missing(run))
        state = f"to run: seeds {', '.join(map(str, missing))}" if missing else "stored"
        cell = "{dataset}  d={dim}  {method}  steps={steps}".format(**run.labels)
        say("  ".join(filter(None, (cell, run.labels["training"], state))))
    say(
        *("{dataset}  d={dim}  {method}  skipped: {reason}".format(**skip) for skip in plan.skipped)
    )
    memory = max(estimate.worker_bytes() for estimate in queue.estimates.values())
    say(
        f"{stock(queue)} Rough estimate: {_clock(queue.remaining / workers)} on "
        f"{workers} CPU cores, and {memory / 2**30:.1f} GiB of memory a worker."
    )


def stock(queue: JobQueue) -> str:
    cells, left = queue.plan.cell_count, queue.cells_left
    return f"{cells:,} cells: {cells - left:,} stored, {left:,} to run."


def _clock(seconds: float) -> str:
    return str(timedelta(seconds=round(max(seconds, 0))))
