"""The columns that say what a row is about, and tables with one row a run."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import astuple
from statistics import fmean

from reflowbench.report.document import Best, Row
from reflowbench.verdicts.estimates import Estimate
from reflowbench.verdicts.runs import Case, Key, Run

# What each column holds, by its heading.
Keys = Mapping[str, Key | str]


def about(case: Case, run: Run | None = None) -> Row:
    where: Row = {"data": case.dataset, "d": case.dim, "training": case.training}
    if run is None:
        return where
    taken = round(fmean(run.by_seed("total_steps").values()))
    flags = ", ".join(run.warnings)
    return where | {"method": run.method, "budget": run.steps, "steps": taken, "flags": flags}


def by_run(
    cases: Sequence[Case], columns: Keys | Callable[[Case, Run], Row], lowest: Collection[str] = ()
) -> Iterator[Row]:
    """A row for each run that has a value. In the columns `lowest`, each case's best is marked."""

    def measure(case: Case, run: Run) -> Row:
        return columns(case, run) if callable(columns) else _values(run.get, columns)

    for case in cases:
        rows = {run: row for run in case.runs if set((row := measure(case, run)).values()) - {None}}
        for column in lowest:
            entered = {
                run: value
                for run, row in rows.items()
                if isinstance(value := row.get(column), Estimate)
                and value.is_finite
                and not run.is_reference
            }
            if len(entered) > 1:
                best = min(entered, key=lambda run: entered[run].mean)
                rows[best][column] = Best(*astuple(entered[best]))
        yield from (about(case, run) | row for run, row in rows.items())


def baseline(case: Case, label: str, columns: Keys) -> Iterator[Row]:
    """A row for something that is no method, such as the floor, if it has a value."""
    if any((values := _values(case.shared, columns)).values()):
        yield about(case) | {"method": f"({label})", "budget": None, "steps": None} | values


def _values(get: Callable[[Key | str], Estimate | None], columns: Keys) -> Row:
    return {heading: get(key) for heading, key in columns.items()}
