"""Scales that a few stray values cannot move."""

import torch
from torch import Tensor

from reflowbench.estimators.draw import Draw

# A column's bulk lies between this quantile and its mirror image.
TAIL = 0.02
# In widths of the bulk: beyond these, a value sets no scale, and is not trained on.
FAR, WILD = 2.5, 30


def bulk(x: Tensor) -> tuple[Tensor, Tensor]:
    """Each column's median, and the width of its bulk: about four sds of a Gaussian.

    A column that seldom moves is given the typical column's width.
    """
    ordered = x[:: max(len(x) // 1024, 1)].T.contiguous().sort().values.T
    edge = int(TAIL * len(ordered))
    width = ordered[-1 - edge] - ordered[edge]
    typical = width[width > 0].median() if width.any() else (ordered[-1] - ordered[0]).max()
    return ordered[len(ordered) // 2], width.clamp_min(typical)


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
        return ((x - self._centre.to(x)).abs_() > self._reach.to(x)).any(1)

    def replace_wild(self, draw: Draw, rng: torch.Generator) -> Draw:
        """As many points, with others of them in place of the wild ones."""
        wild = self.beyond(draw.points)
        return draw[~wild].resample(len(draw), rng) if wild.any() and not wild.all() else draw
