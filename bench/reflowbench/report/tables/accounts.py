"""What each run cost, and which cells went wrong."""

from collections.abc import Iterator, Sequence

from reflowbench.report.document import Table, table
from reflowbench.report.labels import name
from reflowbench.report.problems import Problem
from reflowbench.report.runs import COUNTS, PHASES, Case
from reflowbench.report.tables.rows import Row, about

FEW_PROBLEMS = 8


def time_table(cases: Sequence[Case]) -> Table | None:
    caption = (
        "Per seed and over the whole lineage: seconds with their interval, their mean parts, and "
        "mean counts. Seconds on different devices cannot be compared."
    )
    return table("time", "Training cost", caption, _times(cases))


def problem_table(problems: Sequence[Problem]) -> Table | None:
    rows: Iterator[Row] = (
        {
            "state": problem.kind,
            "data": problem.dataset,
            "d": problem.dim,
            "method": problem.method,
            "steps": problem.steps,
            "seeds": problem.cells or None,
            "cause": problem.cause,
        }
        for problem in problems
    )
    caption = (
        "A mean leaves out failed seeds and includes flagged ones, and its row says so under "
        "“flags”. manifest.json has the tracebacks."
    )
    title = "Failed, flagged and skipped cells"
    return table("problems", title, caption, rows, prominent=len(problems) <= FEW_PROBLEMS)


def _times(cases: Sequence[Case]) -> Iterator[Row]:
    several = len({device for case in cases for device in case.devices}) > 1
    for case in cases:
        for run in case.contenders:
            for device in sorted(set(run.devices.values())):
                row = about(case, run) | {"seconds": run.on_device("seconds", device)}
                for charge in (*PHASES, "seconds_evaluate"):
                    row[name(charge)] = run.on_device(charge, device).mean
                for charge in COUNTS:
                    row[name(charge)] = round(run.on_device(charge, device).mean)
                yield row | {"device": device if several else None}
