"""The columns that say what a row is about, and tables with one row a run."""

from collections.abc import Callable, Iterator, Sequence

from reflowbench.report.document import Value
from reflowbench.report.labels import name
from reflowbench.report.runs import Case, Run

Row = dict[str, Value]


def about(case: Case, run: Run | None = None) -> Row:
    where: Row = {"data": case.dataset, "d": case.dim}
    return where | ({"method": run.method, "steps": run.steps} if run else {})


def by_run(
    cases: Sequence[Case], measure: Callable[[Case, Run], Row], controls: bool = False
) -> Iterator[Row]:
    """A row for each run that has a value, marked if its seeds failed or were flagged."""
    measured = [
        (case, run, values)
        for case in cases
        for run in (case.runs if controls else case.main_runs)
        if set((values := measure(case, run)).values()) - {None}
    ]
    blank: Row = {column: None for _, _, values in measured for column in values}
    for case, run, values in measured:
        yield about(case, run) | blank | values | {"flags": ", ".join(run.warnings)}


def metrics(run: Run, names: Sequence[str]) -> Row:
    return {name(metric): run.get(metric) for metric in names}
