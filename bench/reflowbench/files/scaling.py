"""The affine map between the user's units and those that flows train in."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from reflowbench.files.table import Floats

RARE_SHARE = 0.1  # a column is nearly constant if fewer of its rows differ from the rest
RARE_REACH = 3.0  # where the farthest training value of such a column lands
RARE_ROWS = 10  # fewer differing rows than this say nothing about the next one


@dataclass(frozen=True, eq=False)
class Scaling:
    """x = (raw - centre) / scale on the kept columns. The others are constant, at `centre`."""

    centre: Floats
    scale: Floats
    kept: NDArray[np.bool_]
    units: str

    def forward(self, raw: Floats) -> NDArray[np.float32]:
        x = raw[..., self.kept]
        x -= self.centre[self.kept]
        x /= self.scale[self.kept]
        return x.astype(np.float32, order="C")

    def inverse(self, x: Floats) -> Floats:
        raw = np.zeros((*x.shape[:-1], len(self.kept)))
        raw[..., self.kept] = x
        return raw * self.scale + self.centre


def fit_scaling(train: Floats, *, standardise: bool, image: bool) -> Scaling:
    """Fit to the training rows, (n, d), of the target and any source together."""
    low, high = train.min(axis=0), train.max(axis=0)
    kept = high - low > 4 * np.spacing(abs(high))  # 0.1 + 0.2 beside 0.3 is still a constant
    centre, scale = np.zeros(len(kept)), np.ones(len(kept))
    if image:
        kept[:] = True
    if not standardise:
        units = "Values are in the data's own units."
    elif image:
        centre[:], scale[:] = train.mean(), train.std()
        units = (
            f"Values are standardised by one mean ({centre[0]:.4g}) and one standard deviation "
            f"({scale[0]:.4g}) over all training pixels."
        )
    else:
        centre = train.mean(axis=0)
        scale[kept], rare = _spreads([train[:, j] for j in np.flatnonzero(kept)])
        units = (
            "Each column is standardised by the mean and standard deviation of its training rows"
        )
        units += f", with a wider scale for {rare} nearly constant." if rare else "."
    return Scaling(np.where(kept, centre, low), scale, kept, units)


def _spreads(columns: list[Floats]) -> tuple[Floats, int]:
    """Each column's scale, and how many are nearly constant.

    The standard deviation of a nearly constant column measures how seldom it moves, not how far:
    dividing by it would let one held-out row dominate every distance.
    """
    spread, reach, moved = np.zeros((3, len(columns)))
    rare = np.zeros(len(columns), dtype=bool)
    for j, column in enumerate(columns):
        offset = np.abs(column - np.median(column))
        spread[j], reach[j], moved[j] = column.std(), offset.max(), np.count_nonzero(offset)
        rare[j] = moved[j] < RARE_SHARE * len(column)
    typical = np.median(spread[~rare]) if not rare.all() else reach.max(initial=0) / RARE_REACH
    widened = np.maximum(reach / RARE_REACH, np.where(moved < RARE_ROWS, typical, 0))
    return np.where(rare, widened, spread), int(rare.sum())
