"""Scales that a few stray values cannot move."""

import torch
from torch import Tensor

# A column's bulk lies between this quantile and its mirror image.
TAIL = 0.02


def bulk(x: Tensor) -> tuple[Tensor, Tensor]:
    """Each column's median, and the width of its bulk: about four sds of a Gaussian.

    A column that seldom moves is given the typical column's width.
    """
    ordered = x[:: max(len(x) // 4096, 1)].sort(0).values
    edge = int(TAIL * len(ordered))
    width = ordered[-1 - edge] - ordered[edge]
    typical = width[width > 0].median() if width.any() else (ordered[-1] - ordered[0]).max()
    return ordered[len(ordered) // 2], width.clamp_min(typical)


def tamed(x: Tensor) -> Tensor:
    """(n, d) with each value beyond three bulk widths replaced by its column's median."""
    centre, width = bulk(x)
    return torch.where((x - centre).abs() > 3 * width, centre, x)


def principal_axes(x: Tensor) -> tuple[Tensor, Tensor]:
    """The variances of the tamed points, largest first, and their axes as columns."""
    y = tamed(x).double()
    y = y - y.mean(0)
    variances, axes = torch.linalg.eigh(y.T @ y / max(len(x) - 1, 1))
    return variances.flip(0).clamp_min(0).to(x.dtype), axes.flip(1).to(x.dtype)
