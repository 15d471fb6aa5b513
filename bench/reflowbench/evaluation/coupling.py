"""Diagnostics of a coupling's pairs, which need no training."""

import math

import torch
from torch import Tensor

from reflowbench.core.randomness import DrawPoints
from reflowbench.estimators.draw import take
from reflowbench.estimators.measurement import Measurement, average, squared_norm
from reflowbench.transport.assignment import assign
from reflowbench.transport.crossing import lines_cross

# Two lines conflict if they come this much closer, at one time, than they are at either end.
CONFLICT = 0.1
SWEEP_POINTS = 4096


def line_geometry(x0: Tensor, x1: Tensor) -> list[Measurement]:
    """Shares among the pairs of lines within each batch, (batches, n, d)."""
    if x0.shape[1] < 2:
        return []
    x0, x1 = (x[:, :64].double() for x in (x0, x1))
    x0, x1 = (x[: max(2**16 // x.shape[1] ** 2, 8)] for x in (x0, x1))
    i, j = torch.triu_indices(x0.shape[1], x0.shape[1], 1, device=x0.device)

    def product(x: Tensor, y: Tensor) -> Tensor:
        """(x_i - x_j)·(y_i - y_j)"""
        gram = (x - x[:, :1]) @ (y - y[:, :1]).mT
        return gram[:, i, i] + gram[:, j, j] - gram[:, i, j] - gram[:, j, i]

    start, end, mixed = product(x0, x0), product(x1, x1), product(x0, x1)
    opposed = mixed < -1e-9 * (start.mean() * end.mean()).sqrt()
    shares = {"monotonicity_violations": opposed}
    if x0.shape[2] == 2:
        closest = (start * end - mixed**2) / (start + end - 2 * mixed)
        shares["conflicts"] = opposed & (closest < CONFLICT**2 * torch.minimum(start, end))
        shares["crossings"] = lines_cross(x0[:, i], x1[:, i], x0[:, j], x1[:, j])
    return [Measurement(name, *average(hit.double().mean(1))) for name, hit in shares.items()]


def marginal_shift(points: Tensor, data: Tensor) -> tuple[float, float]:
    """The energy distance between two sets of equal size, and its standard error.

    Real data put the same rows in both sets, so pairs of equal points are left out throughout.
    """
    x, y = ((p - data.mean(0)).double() for p in (points, data))
    same = 1e-6 * y.square().sum(1).mean().sqrt()

    def mean_distances(a: Tensor, b: Tensor) -> Tensor:
        distances = torch.cdist(a, b)
        return distances.sum(1) / (distances > same).sum(1).clamp_min(1)

    terms = (mean_distances(a, b) - mean_distances(a, a) for a, b in ((x, y), (y, x)))
    (ours, ours_error), (theirs, theirs_error) = map(average, terms)
    return ours + theirs, 2 * math.hypot(ours_error, theirs_error)


def batch_sweep(
    source: DrawPoints, target: DrawPoints, largest: int, rng: torch.Generator
) -> list[tuple[int | None, Measurement]]:
    """The cost's relative spread, and by batch size the share of it that exact OT removes."""
    x0, x1 = (draw(max(SWEEP_POINTS, largest), rng) for draw in (source, target))
    costs = squared_norm(x1 - x0)
    parts = costs[:SWEEP_POINTS].view(16, -1)
    spread = Measurement(
        "cost_spread", float(costs.std() / costs.mean()), average(parts.std(1) / parts.mean(1))[1]
    )
    rows: list[tuple[int | None, Measurement]] = [(None, spread)]
    for batch in (2**power for power in range(largest.bit_length())):
        a, b = (x[: len(x) // batch * batch].unflatten(0, (-1, batch)) for x in (x0, x1))
        saved = squared_norm(b - a) - squared_norm(take(b, assign(a, b, stacked=True)) - a)
        # With few batches, the points of a batch stand in as the independent units.
        units = saved.mean(1) if len(a) >= 8 else saved.flatten()
        rows.append((batch, Measurement("cost_removed", *average(units / costs.mean()))))
    return rows


def condition_dependence(x0: Tensor, condition: Tensor) -> tuple[float, float]:
    """The squared correlations of source and condition, summed over the source's coordinates.

    Both are (batches, n, any). It is the share of the condition's variance that the source
    predicts linearly, and 0 for independence. Products between batches keep it unbiased.
    """
    x, c = (y - y.mean((0, 1)) for y in (x0, condition))
    x = x / x.std((0, 1)).clamp_min(1e-20)
    c = c / c.var((0, 1)).sum().sqrt().clamp_min(1e-20)
    groups = zip(x.tensor_split(8), c.tensor_split(8), strict=True)
    covariances = torch.stack([(a.mT @ b).mean(0).flatten() / a.shape[1] for a, b in groups])
    products = (covariances @ covariances.T).fill_diagonal_(0)
    value, stderr = average(products.sum(1) / (len(products) - 1))
    return value, 2 * stderr
