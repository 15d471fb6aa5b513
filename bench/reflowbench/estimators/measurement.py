"""One measured number, and the Monte Carlo averages that produce most of them."""

import math
from dataclasses import dataclass

from torch import Tensor


@dataclass(frozen=True)
class Measurement:
    metric: str
    value: float
    stderr: float | None = None
    solver: str | None = None
    nfe: int | None = None
    t: float | None = None
    part: str | None = None
    sampler: str | None = None


def average(values: Tensor) -> tuple[float, float]:
    """The mean of independent values, and its standard error."""
    values = values.double()
    n, mean = len(values), values.mean()
    return float(mean), float(((values - mean).square().sum() / (n * (n - 1))).sqrt())


def root(square: float, stderr: float) -> tuple[float, float]:
    """The square root of an estimate, and its standard error, which stays finite at 0."""
    value = math.sqrt(max(square, 0))
    return value, stderr / (value + math.sqrt(value**2 + stderr)) if stderr else 0.0


def squared_norm(x: Tensor) -> Tensor:
    return x.square().sum(-1)


def squared_distances(x: Tensor, y: Tensor) -> Tensor:
    """(k, n, d) and (k, m, d) -> (k, n, m). Centre the points first: offsets cost digits."""
    norms = squared_norm(x)[:, :, None] + squared_norm(y)[:, None]
    return norms.baddbmm_(x, y.mT, alpha=-2).clamp_min_(0)
