"""Equal compute: one budget per case, and the runs within it."""

from collections.abc import Sequence
from dataclasses import dataclass

from reflowbench.report.runs import Case, Run

# Two amounts of compute are comparable while the larger is at most this many times the smaller.
COMPARABLE = 1.5


@dataclass(frozen=True)
class Budget:
    """`over` has the shortest run of each method that has none `within`."""

    limit: float
    within: list[Run]
    over: list[Run]


def sides(runs: Sequence[Run], *levels: str) -> dict[Run, str]:
    """Each run's group, by the first of the attributes `levels` on which the runs differ."""
    level = next((at for at in levels if len({getattr(r, at) for r in runs}) > 1), levels[-1])
    return {run: getattr(run, level) for run in runs}


def equal_compute(case: Case) -> Budget:
    """The costliest run that another approach comes near, or what every family needs to enter."""
    cost = {run: case.cost(run) for run in case.contenders}
    family = sides(case.contenders, "family", "method")
    entry = [min(cost[r] for r in cost if family[r] == name) for name in set(family.values())]
    approach = sides(case.contenders, "approach", "family", "method")
    matched = [
        cost[run]
        for run in cost
        if all(approach[other] == approach[run] for other in cost)
        or any(
            approach[other] != approach[run]
            and cost[other] <= cost[run] <= COMPARABLE * cost[other]
            for other in cost
        )
    ]
    limit = max(entry + matched)

    # Short runs stay in: on small data, a method's longer run may have overfitted.
    within = [run for run in cost if cost[run] <= limit]
    entered = {run.method for run in within}
    # Runs are ordered by steps within a method, so the last one stored is the shortest.
    over = {run.method: run for run in reversed(cost) if run.method not in entered}
    return Budget(limit, within, list(over.values())[::-1])
