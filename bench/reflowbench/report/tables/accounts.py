"""What each run cost, and which cells went wrong."""

import math
from collections.abc import Iterator, Sequence

from reflowbench.report.answer import flag_meanings
from reflowbench.report.document import Row, Table, table
from reflowbench.report.labels import name
from reflowbench.report.problems import Problem
from reflowbench.report.tables.rows import by_run
from reflowbench.verdicts.runs import COUNTS, PHASES, Case, Run

FEW_PROBLEMS = 8


def time_table(cases: Sequence[Case]) -> Table | None:
    several = len({d for case in cases for run in case.runs for d in run.devices.values()}) > 1

    def measure(_: Case, run: Run) -> Row:
        if not run.seconds:
            return {}
        charges = ("seconds", *PHASES, "seconds_wall", "seconds_evaluate", *COUNTS)
        means = {c: x.mean for c in charges if (x := run.get(c)) and math.isfinite(x.mean)}
        row: Row = {name(c): round(mean) if c in COUNTS else mean for c, mean in means.items()}
        return row | {"device": ", ".join(sorted(set(run.devices.values()))) if several else None}

    caption = (
        "Means per seed, teachers included: the seconds that were charged, their parts, the "
        "seconds that a clock measured, and counts. Measured seconds depend on device and load."
    )
    return table("time", "Training cost", caption, by_run(cases, measure))


def problem_table(problems: Sequence[Problem]) -> Table | None:
    rows: Iterator[Row] = (
        {
            "data": problem.dataset,
            "d": problem.dim,
            "training": problem.training,
            "method": problem.method,
            "steps": problem.steps,
            "state": problem.kind,
            "seeds": problem.seeds or None,
            "cause": problem.cause,
        }
        for problem in problems
    )
    caption = "A mean leaves out failed seeds, whose tracebacks are in manifest.json."
    if flags := sorted({problem.cause for problem in problems if problem.kind == "flagged"}):
        caption += f" It includes flagged ones: {flag_meanings(flags)}."
    unfolded = len(problems) <= FEW_PROBLEMS and any(p.kind == "failed" for p in problems)
    return table("problems", "Failed, flagged and skipped cells", caption, rows, unfolded)
