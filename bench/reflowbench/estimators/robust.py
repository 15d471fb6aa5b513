"""Scales that a few stray values cannot move."""

import torch
from torch import Tensor

from reflowbench.core.outliers import FAR, WILD, bulk
from reflowbench.estimators.draw import Draw


def tamed(x: Tensor) -> Tensor:
    """(n, d) with each far value replaced by its column's median."""
    centre, width = bulk(x)
    return torch.where((x - centre).abs() > FAR * width, centre, x)


def principal_axes(x: Tensor) -> tuple[Tensor, Tensor]:
    """The variances of the tamed points, largest first, and their axes as columns."""
    y = tamed(x).double()
    y = y - y.mean(0)
    variances, axes = torch.linalg.eigh(y.T @ y / max(len(x) - 1, 1))
    return variances.flip(0).clamp_min(0).to(x.dtype), axes.flip(1).to(x.dtype)


def leading_axes(x: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """About the top k variances and axes of centred points, with no d × d matrix."""
    axes = x[: 2 * k].T
    for _ in range(8):
        axes = torch.linalg.qr(x.T @ (x @ axes)).Q
    _, singular, turn = torch.linalg.svd(x @ axes, full_matrices=False)
    return singular[:k].square() / len(x), axes @ turn[:k].T


class Fence:
    """Around points (n, d), so far out that what lies beyond is a slip and no tail."""

    def __init__(self, x: Tensor) -> None:
        self._centre, width = bulk(x)
        self._reach = WILD * width

    def beyond(self, x: Tensor) -> Tensor:
        """(n,), true for each row with a wild value."""
        return (x - self._centre.to(x)).abs_().sub_(self._reach.to(x)).amax(1) > 0

    def replace_wild(self, draw: Draw, rng: torch.Generator) -> Draw:
        """As many points, with others of them in place of the wild ones."""
        wild = self.beyond(draw.points)
        return draw[~wild].resample(len(draw), rng) if wild.any() and not wild.all() else draw
