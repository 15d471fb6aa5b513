"""Target variance: the held-out loss, less the part of it that is the network's own error.

With r the held-out residual, V = E‖r‖² - E‖E[r | Xt]‖². E[r | Xt] is regressed on features of Xt in
each of two halves of the batches, and one half's residuals are multiplied by the other half's fit,
so noise cancels. Error that the features cannot express stays in: V is then an upper bound.
"""

import numpy as np
import torch
from torch import Tensor

from reflowbench.core.randomness import stream
from reflowbench.estimators.measurement import Measurement, average, squared_norm
from reflowbench.plugins.dataset import Field

CURVE_INTERVALS, MOST_INTERVALS = 16, 64
BUMPS = 48
AXES = 12
# Above this dimension the bumps no longer cover the space.
MAX_RESOLVED_DIM = 3
# Where more than this share of V was removed as error, as much may well remain.
MAX_REMOVED = 0.05


def target_variance(
    field: Field, x0: Tensor, x1: Tensor, exact: bool, steps: int = CURVE_INTERVALS
) -> list[Measurement]:
    """V, its curve over t and the held-out loss, on pairs (batches, n, d) from separate batches.

    An `exact` field has no error to remove. One whose paths need more `steps` gets more times.
    """
    intervals = min(max(steps, CURVE_INTERVALS), MOST_INTERVALS)
    velocity = x1 - x0
    loss = variance = torch.zeros(len(x0), device=x0.device)
    curve, usable = [], _unshared(x0) * _unshared(x1)
    for index, (t, weight) in enumerate(_fejer_rule(intervals), start=1):
        xt = torch.add(x0, velocity, alpha=t)
        residual = velocity - field(xt.flatten(0, 1), t).view_as(xt)
        loss_now = squared_norm(residual).mean(1)
        variance_now = loss_now if exact else loss_now - _explained(xt, residual * usable)
        loss, variance = loss + weight * loss_now, variance + weight * variance_now
        if index % (intervals // CURVE_INTERVALS) == 0:
            point = _nonnegative(variance_now)
            curve.append(Measurement("target_variance_at", *point, t=round(t, 4)))
    removed_much = (loss - variance).mean() > MAX_REMOVED * variance.mean()
    is_bound = not exact and (x0.shape[2] > MAX_RESOLVED_DIM or removed_much)
    return [
        Measurement("target_variance", *_nonnegative(variance)),
        Measurement("heldout_loss", *average(loss)),
        Measurement("fit_error", *average(loss - variance)),
        Measurement("target_variance_is_bound", float(is_bound)),
        Measurement("coupling_energy", *average(squared_norm(velocity).mean(1) - variance)),
        *curve,
    ]


def _fejer_rule(intervals: int) -> list[tuple[float, float]]:
    """Times in (0, 1) and their weights. They crowd towards both ends, and doubling keeps them."""
    angles, odd = np.arange(1, intervals) * np.pi / intervals, np.arange(1, intervals, 2)
    weights = 2 / intervals * np.sin(angles) * (np.sin(angles[:, None] * odd) / odd).sum(1)
    return list(zip((np.sin(angles / 2) ** 2).tolist(), weights.tolist(), strict=True))


def _nonnegative(values: Tensor) -> tuple[float, float]:
    value, stderr = average(values)
    return max(value, 0), stderr


def _unshared(x: Tensor) -> Tensor:
    """Weights of mean 1 that keep each repeated point of real data to one half of the batches.

    A point in both halves would explain its own residual.
    """
    # Sums of integers are exact in any order, and sums of floats on a GPU are not.
    factors = torch.randint(2**62, x.shape[2:], generator=stream("hash")).to(x.device) | 1
    hashes = ((x.float() + 0.0).view(torch.int32).long() * factors).sum(2)
    _, point, repeats = hashes.unique(return_inverse=True, return_counts=True)
    point = (point * 2654435761 >> 13) & 1
    half = torch.arange(len(x), device=x.device)[:, None] // (len(x) // 2)
    return torch.where(repeats[point] > 1, 2.0 * (point == half), 1.0)[..., None]


def _leading_coordinates(x: Tensor) -> Tensor:
    """Centred points on about their AXES widest axes. On all, noise would set their distances."""
    if x.shape[1] <= AXES:
        return x
    axes = x[:AXES].T
    for _ in range(3):
        axes = torch.linalg.qr(x.T @ (x @ axes)).Q
    return x @ axes


def _explained(xt: Tensor, residual: Tensor) -> Tensor:
    """Per batch, the mean product of its residuals with the other half's fit of them."""
    batches, dim = len(xt), xt.shape[2]
    x = _leading_coordinates((xt - xt.mean((0, 1))).flatten(0, 1))
    x = x / x.square().mean().sqrt().clamp_min(1e-20)
    distances = torch.cdist(x, x[:: max(len(x) // BUMPS, 1)][:BUMPS]).square_()
    width = 4 * distances.amin(1).mean().clamp_min(1e-12)
    bumps = distances.div_(-width).clamp_min_(-30).exp_()
    features = torch.cat([bumps, x, torch.ones_like(x[:, :1])], 1)

    gram = (features.T @ features).double()
    gram += 1e-4 * gram.diagonal().diag() + 1e-6 * torch.eye(len(gram), device=gram.device)
    halves, errors = features.view(2, len(x) // 2, -1), residual.view(2, len(x) // 2, dim)
    fits = 2 * torch.linalg.solve(gram, (halves.mT @ errors).double()).float()
    return (errors * (halves @ fits.flip(0))).view(batches, -1, dim).sum(2).mean(1)
