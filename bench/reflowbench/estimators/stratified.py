"""A few points that stand for many: in low dimension, averages over them are far less noisy."""

import math

import torch
from scipy.spatial import KDTree
from torch import Tensor

from reflowbench.core.randomness import DrawPoints

# A k-d tree's leaves are compact only in low dimension.
MAX_DIM = 8
THINNING = 32


def stratified_draw(draw: DrawPoints, n: int, dim: int, rng: torch.Generator) -> Tensor:
    """An even n points: two at random from each leaf of a k-d tree over a larger draw, in order."""
    if dim > MAX_DIM:
        return draw(n, rng)
    points, leaf = draw(n * THINNING, rng), 2 * THINNING
    leaves = torch.tensor(KDTree(points.numpy(), leaf, compact_nodes=False).indices)
    chosen = torch.rand(n // 2, leaf, generator=rng).topk(2).indices
    return points[leaves.view(-1, leaf).gather(1, chosen).flatten()]


def stratified_average(values: Tensor) -> tuple[float, float]:
    """The mean of values at such points, and its standard error.

    The two points of a leaf give the variance within it; the larger draw adds its own. For points
    that were not stratified the two parts sum to the plain variance.
    """
    values = values.double()
    within = values.view(-1, 2).var(1).mean()
    variance = within * (1 - 1 / THINNING) + values.var() / THINNING
    return float(values.mean()), math.sqrt(variance / len(values))
