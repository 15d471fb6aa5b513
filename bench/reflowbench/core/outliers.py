"""The one rule for outliers: a value is far if it lies many widths of the bulk from the median."""

import torch
from torch import Tensor

# A column's bulk lies between this quantile and its mirror image.
TAIL = 0.02
# Unless it is this many times as wide as between these quantiles: then it holds a code, as 1e36.
SWAMPED, INNER_TAIL = 1000, 0.15
# In widths of the bulk: beyond these, a value sets no scale, and is not trained on.
FAR, WILD = 2.5, 30


def bulk(x: Tensor) -> tuple[Tensor, Tensor]:
    """Each column's median, and the width of its bulk: about four sds of a Gaussian.

    A column that seldom moves is given the typical column's width.
    """
    ordered = x[:: max(len(x) // 1024, 1)].T.contiguous().sort().values.T
    edges = (int(tail * len(ordered)) for tail in (TAIL, INNER_TAIL))
    width, inner = (ordered[-1 - edge] - ordered[edge] for edge in edges)
    width = torch.where((inner > 0) & (width > SWAMPED * inner), 2 * inner, width)
    typical = width[width > 0].median() if width.any() else (ordered[-1] - ordered[0]).max()
    return ordered[len(ordered) // 2], width.clamp_min(typical)
