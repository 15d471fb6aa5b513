"""A few points that stand for many: in low dimension, averages over them are far less noisy."""

import math

import torch
from scipy.spatial import KDTree
from torch import Tensor

from reflowbench.randomness import Sampler

# A k-d tree's leaves are compact only in low dimension.
MAX_DIM = 8
THINNING = 32


def stratified_draw(draw: Sampler, n: int, dim: int, rng: torch.Generator) -> Tensor:
    """n points, one at random from each leaf of a k-d tree over a larger draw, in leaf order."""
    if dim > MAX_DIM:
        return draw(n, rng)
    points = draw(n * THINNING, rng)
    order = torch.from_numpy(KDTree(points.numpy(), THINNING, compact_nodes=False).indices)
    return points[order[torch.arange(n) * THINNING + torch.randint(THINNING, (n,), generator=rng)]]


def stratified_average(values: Tensor) -> tuple[float, float]:
    """The mean of values at such points, and its standard error.

    Neighbouring leaves give the variance within a leaf; the larger draw adds its own. For points
    that were not stratified the two parts sum to the plain variance.
    """
    values = values.double()
    within = values.diff().square().mean() / 2
    variance = within * (1 - 1 / THINNING) + values.var() / THINNING
    return float(values.mean()), math.sqrt(variance / len(values))
