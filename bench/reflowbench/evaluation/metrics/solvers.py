"""NFE against error: each solver's distance from the converged flow."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from torch import Tensor

from reflowbench.core.ode import SCHEMES
from reflowbench.core.terms import CHOSEN, LADDER
from reflowbench.estimators.measurement import Measurement, average, root, squared_norm
from reflowbench.evaluation.adaptive import dopri5
from reflowbench.evaluation.trial import Trial
from reflowbench.plugins.metric import Metric

# An error under this many times the converged solve's own is taken on the finer probes instead.
CLEARANCE = 30


class SolverError(Metric):
    """Each solver's error and order, and W2 for those other than Euler."""

    needs = ("trajectories",)

    def measure(self, trial: Trial) -> list[Measurement]:
        if trial.flow.has_own_sampler:
            return []
        rows = []
        for solver, nfe, z1 in _solves(trial):
            error = _distance(z1, trial.trajectories.end)
            if error[0] < CLEARANCE * trial.probes.moved:
                error = _distance(z1, trial.probes.fine.end)
            found = [Measurement("solver_error", *error)]
            found += [] if solver in ("euler", CHOSEN) else trial.yardstick.compare(z1, ("w2",))
            sampler = trial.flow.name_of(trial.flow.chosen(nfe)) if solver == CHOSEN else None
            rows += [replace(row, solver=solver, nfe=nfe, sampler=sampler) for row in found]
        resolution = max(trial.probes.change, 1e-4) * trial.yardstick.two_sample.spread / 4
        return rows + _orders(rows, resolution)


def _distance(ends: Tensor, converged: Tensor) -> tuple[float, float]:
    count = min(len(ends), len(converged))
    return root(*average(squared_norm(ends[:count] - converged[:count])))


def _solves(trial: Trial) -> Iterator[tuple[str, int, Tensor]]:
    evaluation, count = trial.evaluation, len(trial.real)
    yield from ((CHOSEN, nfe, trial.samples(nfe, CHOSEN)[0].points) for nfe in LADDER)
    for solver in dict.fromkeys(evaluation.solvers):
        if solver == "dopri5":
            z1, calls = dopri5(trial.velocity, trial.start.points[:count], evaluation.tolerance)
            yield solver, calls, z1
        else:
            for nfe in sorted(set(evaluation.nfe)):
                if nfe % len(SCHEMES[solver].nodes) == 0:
                    yield solver, nfe, trial.samples(nfe, solver)[0].points


def _orders(curves: Sequence[Measurement], resolution: float) -> list[Measurement]:
    """The slope of log error on log NFE, over the two finest solves with an error to resolve."""
    orders = []
    for solver in SCHEMES:
        points = sorted(
            (row.nfe, row.value)
            for row in curves
            if (row.metric, row.solver) == ("solver_error", solver)
            and row.nfe
            and row.value > resolution
        )
        if len(points) >= 2:
            (coarse, coarse_error), (fine, fine_error) = points[-2:]
            order = math.log(coarse_error / fine_error) / math.log(fine / coarse)
            orders.append(Measurement("solver_order", order, solver=solver))
    return orders
