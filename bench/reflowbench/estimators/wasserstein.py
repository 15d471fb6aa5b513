"""Exact transport between clouds of any two sizes, and W1 with the luck of their rows."""

import math

import numpy as np
import ot
import torch
from torch import Tensor

from reflowbench.errors import ConvergenceError
from reflowbench.estimators.score import FOLDS, Score


def w1(x: Tensor, y: Tensor, mass: Tensor | None = None) -> Score:
    """The mean distance under the best plan. `mass` is that of x's points, if they differ."""
    value, _, potentials = _solve(_distances(x, y), mass)
    # To first order, a point changes W1 by its potential.
    u, v = (p - p.mean() for p in potentials)
    shifts = [
        float(ours.mean() + theirs.mean())
        for ours, theirs in zip(u.tensor_split(FOLDS), v.tensor_split(FOLDS), strict=True)
    ]
    stderr = math.sqrt(u.var() / len(u) + v.var() / len(v))
    return Score(value, stderr, [value + shift for shift in shifts])


def optimal_plan(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """For squared distances: rows of x, rows of y, and the mass that goes between them."""
    plan = _solve(_distances(x, y).square(), None)[1]
    rows, columns = plan.nonzero(as_tuple=True)
    return rows, columns, plan[rows, columns]


def _distances(x: Tensor, y: Tensor) -> Tensor:
    x, y = x.cpu().double(), y.cpu().double()
    return torch.cdist(x - y.mean(0), y - y.mean(0))


def _solve(cost: Tensor, mass: Tensor | None) -> tuple[float, Tensor, list[Tensor]]:
    if not cost.isfinite().all():
        raise ConvergenceError("The flow diverged: its predictions are not finite.")
    a, b = (np.full(n, 1 / n) for n in cost.shape)
    # The solver's tolerance is absolute, and the data's units may be tiny.
    unit = float(cost.mean()) or 1.0
    a = a if mass is None else (mass / mass.sum()).numpy()
    plan, log = ot.emd(a, b, (cost / unit).numpy(), numItermax=2**62, log=True)
    if log["result_code"] != 1:
        raise ConvergenceError(f"Exact transport failed: {log['warning']}")
    potentials = [unit * torch.from_numpy(log[side]) for side in "uv"]
    return unit * float(log["cost"]), torch.from_numpy(plan), potentials
