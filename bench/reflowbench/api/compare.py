"""`compare`: a race between methods on the user's data, within a time budget."""

import math
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import count
from pathlib import Path
from typing import Any

import pandas as pd
from rich.console import Console
from torch import Tensor

from reflowbench.api.question import Question
from reflowbench.api.race import Race
from reflowbench.dataio.read import as_array
from reflowbench.datasets.file import File
from reflowbench.errors import InputError, ReflowbenchError
from reflowbench.plugins.dataset import Dataset
from reflowbench.plugins.specs import build, parse
from reflowbench.report.build import build_report
from reflowbench.report.terminal import print_summary
from reflowbench.results.ownership import require_room_for_report
from reflowbench.results.reader import read_results
from reflowbench.results.store import Store
from reflowbench.study.display import RunProgress
from reflowbench.study.plan import Plan
from reflowbench.study.rungs import FEWEST_STEPS, FIRST_STEPS
from reflowbench.study.runner import checked_metrics
from reflowbench.study.workers.hardware import choose_slots
from reflowbench.study.workers.local import LocalWorkers
from reflowbench.transport.warmup import warm_up

SHORTEST_BUDGET = 30
# At the estimates' pace: starting Python and writing the report, and starting the workers.
OVERHEAD_SECONDS, STARTING_SECONDS = 7, 4
# Further methods are let in while the first rung takes less than this share of the budget.
FIRST_SHARE = 0.1
# A first rung that would take more than this share, even without them, is cut short.
MOST_SHARE = 0.25


def data(target: Any, source: Any = None, **options: Any) -> Dataset:
    """A data set from files, arrays, tensors or DataFrames, with the options of the spec `file`."""
    if isinstance(condition := options.get("condition"), list | tuple):
        options["condition"] = pd.DataFrame(condition).to_numpy().squeeze()
    elif isinstance(condition, pd.Series):
        options["condition"] = condition.to_frame(condition.name or "condition")
    given = {"target": target, "source": source} | options
    return build(File, {k: as_array(x) if isinstance(x, Tensor) else x for k, x in given.items()})


def compare(
    target: Any,
    source: Any = None,
    *,
    budget: str | float = "5min",
    network: Any = None,
    methods: Any = None,
    plugins: Any = None,
    step_seconds: float | None = None,
    out: str | Path | None = None,
    cpus: int | None = None,
    gpus: Sequence[int] | None = None,
    **options: Any,
) -> pd.DataFrame:
    """Print which method to use on this data, write the report, and return the metrics.

    `budget` is seconds or text such as 90s, 5min or 1h. All methods train `network`. Your
    `methods`, by default those of `plugins`, join the built-in ones. Each is given as in `run`.
    `step_seconds` is the time of a step of your real model, and the options are those of `data`.
    """
    seconds = _seconds(budget)
    # Compiling the solvers, which a first use must wait for, is no part of the budget.
    warm_up()
    start = time.monotonic()
    is_read = isinstance(target, Dataset) and source is None and not options
    dataset = target if is_read else data(target, source, **options)
    question = Question(dataset, network, methods, plugins, step_seconds)
    slots = choose_slots(cpus, gpus)
    folder = Path(out) if out else _free_folder(question.plan, target)
    require_room_for_report(
        folder, [Path(x) for x in (target, source) if isinstance(x, str | Path)]
    )
    race, slowness = Race(question, folder, seconds, len(slots)), question.slowness()
    for steps in (FIRST_STEPS, FEWEST_STEPS):
        first, needed = question.first_rung(steps, FIRST_SHARE * seconds, slots, slowness)
        if needed <= MOST_SHARE * seconds:
            break
    needed += time.monotonic() - start + slowness * (OVERHEAD_SECONDS + STARTING_SECONDS)
    if needed > seconds and not race.log.rungs:
        raise InputError(
            f"A first verdict on these data takes about {needed:.0f} s on {len(slots)} worker(s). "
            f"Use --budget {math.ceil(1.25 * needed / 60)}min or more."
        )
    deadline = start + seconds - race.log.seconds_spent - slowness * OVERHEAD_SECONDS
    progress = RunProgress(Console(stderr=True))
    try:
        with closing(LocalWorkers(slots)) as workers:
            race.run(workers, first, (start, deadline), progress)
        return _conclude(race, folder)
    except KeyboardInterrupt:
        if not race.log.rungs:
            raise
        progress.say("Stopped. This is the verdict so far, and the same command goes on from it.")
        return _conclude(race, folder)


def _conclude(race: Race, folder: Path) -> pd.DataFrame:
    if not race.log.rungs:
        raise ReflowbenchError(
            "The time ran out before a first verdict. What was done is kept: "
            f"go on with --budget {math.ceil(2 * race.budget / 60)}min."
        )
    results = read_results(folder)
    print_summary(results, Console(), folder)
    print(f"Report: {build_report([folder])}")
    return checked_metrics(results)


def _seconds(budget: str | float) -> float:
    units = {"": 1, "s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600}
    match = re.fullmatch(r"\s*(\d+\.?\d*|\.\d+)\s*([a-z]*)\s*", str(budget).lower())
    if not match or match[2] not in units:
        raise InputError(f"Cannot read the budget {budget!r}. Write it as 90s, 5min or 1.5h.")
    seconds = float(match[1]) * units[match[2]]
    if seconds < SHORTEST_BUDGET:
        raise InputError(
            f"The budget is {seconds:g} s; a comparison needs {SHORTEST_BUDGET} s or more."
        )
    return seconds


def _free_folder(plan: Plan, target: Any) -> Path:
    """results/FILE, or a longer name if other data have their results there."""
    ((key, dataset),) = plan.datasets.items()

    def names() -> Iterator[str]:
        stem = Path(target).stem if isinstance(target, str | Path) else "data"
        yield stem
        if isinstance(target, str | Path):
            yield f"{Path(target).resolve().parent.name}-{stem}"
        yield from (f"{stem}-{number}" for number in count(2))

    def is_ours(held: dict[str, Any]) -> bool:
        path = dataset.values().get("target")
        same_file = isinstance(path, Path) and [str(path.resolve())]
        return held["fingerprint"] == key or parse(held["spec"]).fields.get("target") == same_file

    folders = (Path("results", name) for name in names())
    return next(f for f in folders if all(map(is_ours, Store(f).manifest().get("datasets", []))))
