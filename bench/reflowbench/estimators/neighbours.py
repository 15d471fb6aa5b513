"""The training rows that lie nearest to given points."""

import torch
from torch import Tensor

from reflowbench.dataio.packed import Packed
from reflowbench.estimators.measurement import squared_distances

ROWS_AT_ONCE = 2048


def nearest_rows(
    points: Tensor, rows: Tensor | Packed, *, are_first_rows: bool = False
) -> tuple[Tensor, Tensor]:
    """Each point's distance to its nearest row other than itself, and that row's index."""
    centre, found = points.median(0).values, []
    for start in range(0, len(rows), ROWS_AT_ONCE):
        part = rows[start : start + ROWS_AT_ONCE].to(points.device) - centre
        # A wild row's square may overflow.
        pairs = squared_distances(points[None] - centre, part[None])[0].nan_to_num_(torch.inf)
        if are_first_rows:
            pairs.diagonal(-start).fill_(torch.inf)
        least = pairs.min(1)
        found.append((least.values, least.indices + start))
    squares, indices = map(torch.stack, zip(*found, strict=True))
    least = squares.min(0)
    return least.values.sqrt(), indices.gather(0, least.indices[None])[0]
