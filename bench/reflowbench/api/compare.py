"""`compare`: a fair study of the user's data, sized to a time budget."""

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
from reflowbench.dataio.read import as_array
from reflowbench.datasets.file import File
from reflowbench.errors import InputError
from reflowbench.plugins.dataset import Dataset
from reflowbench.plugins.specs import build, parse
from reflowbench.report.build import build_report
from reflowbench.report.terminal import print_summary
from reflowbench.results.ownership import require_room_for_report
from reflowbench.results.reader import read_results
from reflowbench.results.store import Store
from reflowbench.study import estimates
from reflowbench.study.keys import digest
from reflowbench.study.plan import Plan
from reflowbench.study.runner import checked_metrics, run_on
from reflowbench.study.workers.hardware import choose_slots
from reflowbench.study.workers.local import LocalWorkers
from reflowbench.training.compute.prices import FLOP
from reflowbench.training.protocol import DEFAULT_STEPS
from reflowbench.transport.warmup import warm_up

SHORTEST_BUDGET = 30
# Set aside for starting Python before this clock runs, and for the report.
OVERHEAD_SECONDS = 10
PILOT_SECONDS = 1.5
# Students, snapshots and a study's last jobs take this much longer than the pilot says.
CAUTION = 1.3
FEWEST_STEPS, MOST_STEPS = 50, 8 * DEFAULT_STEPS
# A U-Net needs this many times the steps before more seeds or methods are worth their time.
PICTURE_STEPS = 4

CORE = ("independent", "exact_ot(batch=256)", "reflow(share=0.5)", "distil(base=independent)")
WIDER = (*CORE, "reflow(base=exact_ot(batch=256))")
ALL = (*WIDER, "exact_ot(batch=1024)", "reflow(share=0.75)", "mean_flow(base=exact_ot(batch=256))")
# Methods, seeds and the fewest steps at which they are worth it; the first that fits is run.
DESIGNS = (
    (ALL, 20, 2 * DEFAULT_STEPS),
    (ALL, 12, DEFAULT_STEPS),
    (ALL, 8, DEFAULT_STEPS),
    (ALL, 5, 2000),
    (WIDER, 5, 1500),
    (CORE, 5, 700),
    (CORE, 3, 300),
    (CORE, 2, 300),
    (CORE, 1, 0),
)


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
    out: str | Path | None = None,
    cpus: int | None = None,
    gpus: Sequence[int] | None = None,
    **options: Any,
) -> pd.DataFrame:
    """Print which method to use on this data, write the report, and return the metrics.

    `budget` is seconds or text such as 90s, 5min or 1h. All methods train `network`. Your
    `methods`, by default those of `plugins`, join the built-in ones. Each is given as in `run`, and
    the options are those of `data`.
    """
    seconds = _seconds(budget)
    # Compiling the solvers, which a first use must wait for, is no part of the budget.
    warm_up()
    deadline = time.monotonic() + seconds - OVERHEAD_SECONDS
    is_read = isinstance(target, Dataset) and source is None and not options
    dataset = target if is_read else data(target, source, **options)
    slots = choose_slots(cpus, gpus)
    question = Question(dataset, network, methods, plugins)
    pilot = _pilot(question, len(slots))
    folder = Path(out) if out else _free_folder(pilot, target)
    require_room_for_report(
        folder, [Path(x) for x in (target, source) if isinstance(x, str | Path)]
    )
    store, labels = Store(folder), question.own_labels
    about = {"command": "compare", "wall_budget": seconds, "user_methods": labels}
    with closing(LocalWorkers(slots)) as workers:
        # The size is remembered, so that the same command resumes the same study.
        key = digest("compare", list(pilot.runs), labels, seconds, len(slots))
        if (size := store.record(key)) is None:
            run_on(workers, pilot, folder / "pilot", console=Console(quiet=True))
            timings = checked_metrics(read_results(folder / "pilot"))
            left = (deadline - time.monotonic()) * len(slots)
            size = _size(timings, left, dataset.is_pictures, [*labels, *question.for_the_data])
            size["methods"] = [*size["methods"], *question.for_the_data]
            with store.exclusive():
                store.put_record(key, size)
        plan = Plan(question.study(**size), about=about)
        run_on(workers, plan, folder, deadline=deadline + 0.1 * seconds)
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


def _free_folder(pilot: Plan, target: Any) -> Path:
    """results/FILE, or a longer name if other data have their results there."""
    ((key, dataset),) = pilot.datasets.items()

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


def _pilot(question: Question, workers: int = 1) -> Plan:
    """Short and longer runs on every worker, to tell the cost of a step from that of a cell."""
    stage = question.plain_stage
    # The estimate is for networks like the built-in ones, and a user's may be far larger.
    weights = sum(weight.numel() for weight in stage.model().parameters())
    step = estimates.training_seconds(stage) / DEFAULT_STEPS
    steps = max(round(PILOT_SECONDS / max(step, 6 * weights * stage.training.batch * FLOP)), 20)
    return Plan(question.study(CORE[:1], workers, [steps // 10, steps], is_pilot=True))


def _size(
    pilot: pd.DataFrame, core_seconds: float, pictures: bool, own: Sequence[str] = ()
) -> dict[str, Any]:
    """The largest design that the pilot's timings say will fit."""
    cells = pilot.groupby("steps").agg({"seconds_wall": "min", "seconds_evaluate": "min"})
    (few, many), (short, long) = cells.index, cells["seconds_wall"]
    extra = max(long - short, long / 2)
    step = CAUTION * extra / (many - few)
    cell = CAUTION * (cells["seconds_evaluate"].min() + long - extra)
    for methods, seeds, worthwhile in DESIGNS:
        steps = (core_seconds / (seeds * len({*methods, *own})) - cell) / step
        if steps >= worthwhile * (PICTURE_STEPS if pictures else 1):
            break
    steps = min(max(steps, FEWEST_STEPS), MOST_STEPS)
    return {"methods": methods, "seeds": seeds, "steps": int(steps) // 10 * 10}
