"""NFE against error: each solver's distance from the converged flow, and from the data."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from torch import Tensor

from reflowbench.analysis.adaptive import dopri5
from reflowbench.scoring.measurement import Measurement, average, root, squared_norm
from reflowbench.analysis.quality import Judge
from reflowbench.analysis.settings import Evaluation
from reflowbench.errors import ConvergenceError
from reflowbench.ode import SCHEMES, solve
from reflowbench.plugins.dataset import Field


def nfe_curves(
    field: Field, z0: Tensor, converged: Tensor, judge: Judge, evaluation: Evaluation
) -> list[Measurement]:
    measurements = []
    for solver, nfe, z1 in _solves(field, z0, evaluation):
        if not squared_norm(z1).isfinite().all():
            raise ConvergenceError(f"The flow diverged under {solver} at NFE {nfe}.")
        error = Measurement("solver_error", *root(*average(squared_norm(z1 - converged))))
        scores = judge.score(z1, ("w2", "mmd") if solver == "euler" else ("w2",))
        measurements += [replace(row, solver=solver, nfe=nfe) for row in (error, *scores)]
    return measurements


def solver_orders(curves: Sequence[Measurement], resolution: float) -> list[Measurement]:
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


def euler_bounds(accelerations: Tensor, lipschitz: float, nfe: Sequence[int]) -> list[Measurement]:
    """Grönwall: a path's Euler error is at most h · acceleration · exp(lipschitz)."""
    rms, stderr = root(*average(accelerations.square()))
    growth = math.exp(min(lipschitz, 700))
    return [
        Measurement("euler_bound", rms * growth / n, stderr * growth / n, solver="euler", nfe=n)
        for n in sorted(set(nfe))
    ]


def _solves(field: Field, z0: Tensor, evaluation: Evaluation) -> Iterator[tuple[str, int, Tensor]]:
    for solver in dict.fromkeys(evaluation.solvers):
        if solver == "dopri5":
            z1, calls = dopri5(field, z0, evaluation.tolerance)
            yield solver, calls, z1
        else:
            for nfe in sorted(set(evaluation.nfe)):
                if nfe % len(SCHEMES[solver].nodes) == 0:
                    yield solver, nfe, solve(field, z0, solver, nfe)
