"""`compare`: a fair study of the user's data, sized to a time budget."""

import re
import time
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import pandas as pd
from rich.console import Console

from reflowbench.datasets.file import File
from reflowbench.errors import InputError
from reflowbench.grid.fingerprints import digest
from reflowbench.grid.hardware import choose_slots
from reflowbench.grid.plan import Plan
from reflowbench.grid.runner import checked_metrics, run_on
from reflowbench.grid.store import Store
from reflowbench.grid.study import Study
from reflowbench.grid.workers import LocalWorkers
from reflowbench.plugins.dataset import Dataset
from reflowbench.plugins.specs import build
from reflowbench.report.build import build_report
from reflowbench.report.terminal import print_summary
from reflowbench.results import read_results
from reflowbench.training.protocol import DEFAULT_STEPS

SHORTEST_BUDGET = 30
# Set aside for starting Python before this clock runs, and for the report.
OVERHEAD_SECONDS = 14
PILOT_STEPS = 100
FEWEST_STEPS, MOST_STEPS = 50, 4 * DEFAULT_STEPS

CORE = ("independent", "exact_ot(batch=256)", "reflow")
ALL = (*CORE, "exact_ot(batch=1024)", "sinkhorn(batch=256, epsilon=0.05)")
CONTROLS = CORE[:2]
# Methods, seeds and the fewest steps at which they are worth it; the first that fits is run.
DESIGNS = ((ALL, 8, DEFAULT_STEPS), (ALL, 5, 1000), (CORE, 5, 300), (CORE, 3, 0))


def data(target: Any, source: Any = None, **options: Any) -> Dataset:
    """A data set from files, arrays or DataFrames. The options are those of the spec `file`."""
    return build(File, {"target": target, "source": source} | options)


def compare(
    target: Any,
    source: Any = None,
    *,
    budget: str | float = "5min",
    out: str | Path | None = None,
    cpus: int | None = None,
    gpus: Sequence[int] | None = None,
    **options: Any,
) -> pd.DataFrame:
    """Print which coupling to use on this data, write the report, and return the metrics.

    `budget` is seconds or text such as 90s, 5min or 1h. The options are those of `data`.
    """
    seconds = _seconds(budget)
    deadline = time.monotonic() + seconds - OVERHEAD_SECONDS
    dataset, slots = data(target, source, **options), choose_slots(cpus, gpus)
    folder = Path(
        out or Path("results", Path(target).stem if isinstance(target, str | Path) else "data")
    )
    pilot, store = _plan(dataset, ALL, 1, PILOT_STEPS, controls=()), Store(folder)
    with closing(LocalWorkers(slots)) as workers:
        # The size is remembered, so that the same command resumes the same study.
        key = digest("compare", list(pilot.nodes), seconds, len(slots))
        if (size := store.record(key)) is None:
            run_on(workers, pilot, folder / "pilot", console=Console(quiet=True))
            timings = checked_metrics(read_results(folder / "pilot"))
            size = _size(timings, (deadline - time.monotonic()) * len(slots))
            with store.exclusive():
                store.put_record(key, size)
        run_on(workers, _plan(dataset, **size), folder, deadline=deadline + 0.1 * seconds)
    results = read_results(folder)
    print_summary(results, Console())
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


def _plan(
    dataset: Dataset,
    methods: Sequence[str],
    seeds: int,
    steps: int,
    controls: Sequence[str] = CONTROLS,
) -> Plan:
    # Reflow's pairs grow with the steps, at about the ratio of its defaults.
    specs = [f"reflow(pairs={11 * steps})" if spec == "reflow" else spec for spec in methods]
    study = {
        "datasets": [dataset],
        "methods": specs,
        "controls": controls,
        "seeds": seeds,
        "steps": steps,
    }
    evaluation = {"solvers": ["euler", "midpoint"], "sweep_batch": 1024 if controls else 0}
    return Plan(Study.model_validate(study | {"evaluation": evaluation}))


def _size(pilot: pd.DataFrame, core_seconds: float) -> dict[str, Any]:
    """The largest design that the pilot's timings say will fit."""
    cells = pilot.groupby("method").first()
    cells.index = cells.index.str.replace(r"reflow.*", "reflow", regex=True)
    per_step = (cells["seconds"] - cells["seconds_teacher"]) / PILOT_STEPS
    for methods, seeds, worthwhile in DESIGNS:
        measuring = cells["seconds_evaluate"][[*methods, *CONTROLS]].sum()
        # A control trains as long as both stages of reflow.
        step_seconds = per_step[[*methods, *CONTROLS, *CONTROLS]].sum()
        steps = (core_seconds / seeds - measuring) / step_seconds
        if steps >= worthwhile:
            break
    steps = min(max(steps, FEWEST_STEPS), MOST_STEPS)
    return {"methods": methods, "seeds": seeds, "steps": int(steps) // 10 * 10}
