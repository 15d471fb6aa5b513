"""The monotone maps for a column of numbers: by rank, or by a scale that keeps distances."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from scipy.special import ndtr, ndtri

from reflowbench.core.outliers import FAR, bulk
from reflowbench.dataio.table import Floats, Mask
from reflowbench.dataio.transforms import COMMON, Transform

KNOTS, SPIKES = 1024, 4096
# The least share of the rows on a spike, and the least chance that two rows meet on one.
LEAST_SPIKE, LEAST_TIES = 1 / 2048, 1 / 400
# Where no value has this many rows, ties are accidents, and learning them would memorise rows.
COMMONEST = 16
MOST_DECIMALS = 9
# Rounding makes no difference to a judge if its steps are this many sds, or this share of the rows.
FINE = 0.005
# From this many values on, a common divisor is no accident.
MANY_VALUES = 8
# A bulk is at least this many steps wide, so that no byte and no small count is far.
FEWEST_STEPS = 128
# A column is nearly constant if a smaller share of it moves. Its farthest value lands at the reach.
RARE_SHARE, RARE_REACH = 0.1, 3.0


@dataclass(frozen=True)
class Grid:
    """A column's precision: its values are (offset + k stride) / 10^decimals, for whole k."""

    decimals: int = 0
    stride: int = 1
    offset: int = 0

    @classmethod
    def fit(cls, distinct: Floats, all_common: bool) -> Self | None:
        some = distinct[:: len(distinct) // SPIKES + 1]
        for decimals in range(MOST_DECIMALS + 1):
            usable = some[abs(some) < 2**53 / 10**decimals]
            if 2 * len(usable) < len(some):
                break
            rounded = usable.round(decimals)
            if ((rounded == usable) | (rounded.astype(np.float32) == usable)).all():
                whole = np.rint(usable * 10**decimals).astype(np.int64)
                proven = bool(all_common) or len(whole) >= MANY_VALUES
                stride = max(int(np.gcd.reduce(whole - whole[0])) * proven, 1)
                return cls(decimals, stride, int(whole[0] % stride))
        return None

    @property
    def step(self) -> float:
        return self.stride / 10**self.decimals

    def round(self, values: Floats) -> Floats:
        unit = 10.0**self.decimals
        steps = np.rint((values * unit - self.offset) / self.stride)
        return np.where(
            abs(values) < 2**53 / unit, (self.offset + steps * self.stride) / unit, values
        )


@dataclass(frozen=True, eq=False)
class Numbers(Transform):
    least: float = -np.inf
    most: float = np.inf
    grid: Grid | None = None
    median: float = 0.0

    def knows(self, values: Floats) -> Mask:
        span = self.most - self.least
        return (values >= self.least - span) & (values <= self.most + span)


@dataclass(frozen=True, eq=False, kw_only=True)
class Ranks(Numbers):
    """A value goes to the normal quantile of its mid-rank, and comes back by the empirical one.

    Each of `knots` has three levels: where it starts to come back, where it goes, and where it
    stops. They are one level for a lone value. The map is linear between the knots, and
    logarithmic far beyond them.
    """

    knots: Floats
    levels: Floats

    @classmethod
    def fit(cls, values: Floats, knots: int = KNOTS, spikes: bool = True) -> Self:
        """Without `spikes` no value is a step of the map, which suits what is never sampled."""
        distinct, counts = np.unique(values, return_counts=True)
        n, above = len(values), counts.cumsum()
        tails = ndtr(np.linspace(-1, 1, knots // 2) * ndtri(1 - 0.5 / n))
        kept = counts >= (max(COMMON, n / SPIKES) if spikes else n / knots)
        kept[above.searchsorted(n * np.append(tails, np.linspace(0, 1, knots // 2)))] = True
        half = (counts / 2 * (counts >= COMMON) * spikes)[kept, None]
        ranks = (above - counts / 2)[kept, None] + half * [-1, 0, 1]
        levels = ndtri(ranks.clip(0.25, n - 0.25) / n)
        grid = Grid.fit(distinct, int(counts.min()) >= COMMON)
        median = distinct[above.searchsorted(n / 2)]
        return cls(distinct[0], distinct[-1], grid, median, knots=distinct[kept], levels=levels)

    def transform(self, values: Floats) -> Floats:
        knots, (starts, middles, stops) = self.knots, self.levels.T
        at = (knots.searchsorted(values, side="right") - 1).clip(0, len(knots) - 2)
        inside = values.clip(self.least, self.most)
        slopes = (starts[1:] - stops[:-1]) / np.diff(knots)
        z = np.where(
            inside == knots[at], middles[at], stops[at] + (inside - knots[at]) * slopes[at]
        )
        z[values == self.most] = middles[-1]
        for beyond, edge in ((values < self.least, starts[0]), (values > self.most, stops[-1])):
            z[beyond] = edge + np.arcsinh((values - inside)[beyond] * self._slope)
        return z[:, None]

    def inverse(self, z: Floats, exact: bool) -> Floats:
        z, levels = z[:, 0], self.levels.ravel()
        inside = z.clip(levels[0], levels[-1])
        if not exact:
            return np.interp(z, levels, self.knots.repeat(3)) + np.sinh(z - inside) / self._slope
        # What overshoots is folded back, or else it would pile up on the value of one row.
        room = np.where(z < inside, levels[3] - levels[0], levels[-1] - levels[-4]) / 2
        folded = inside - room * np.tanh((z - inside) / room)
        values = np.interp(folded, levels, self.knots.repeat(3))
        return self.grid.round(values) if self.grid else values

    def spread(self, values: Floats, uniform: Floats) -> Floats:
        at = self.knots.searchsorted(values).clip(0, len(self.knots) - 1)
        starts, middles, stops = self.levels[at].T
        reach = np.minimum(middles - starts, stops - middles) * (values == self.knots[at])
        return self.transform(values) + (1.9 * uniform - 0.95) * reach[:, None]

    def spikes(self, rows: int) -> int:
        """How many values of so many rows are learned one by one. None, if ties are rare."""
        shares = self._shares
        has_ties = shares @ shares >= LEAST_TIES and shares.max() * rows >= COMMONEST
        return int((shares >= LEAST_SPIKE).sum()) if has_ties else 0

    @property
    def free_range(self) -> tuple[float, float] | None:
        return None if self._shares.max() > FINE else (self.levels[0, 0], self.levels[-1, -1])

    @property
    def _shares(self) -> Floats:
        """Of a standard normal, that which comes back as exactly each knot."""
        return np.ptp(ndtr(self.levels), axis=1)

    @property
    def _slope(self) -> float:
        return np.ptp(self.levels) / (self.most - self.least)


@dataclass(frozen=True, eq=False, kw_only=True)
class Scale(Numbers):
    """(value - centre) / scale. Far values set no scale: they go by rank, just beyond a fence.

    `tails` holds the ranks of the values that lie below, negated, and of those that lie above.
    Each starts at its fence, and one unit of it counts as one `deviation`.
    """

    centre: float = 0.0
    scale: float = 1.0
    deviation: float = 1.0
    low: float = -np.inf
    high: float = np.inf
    tails: tuple[Ranks | None, Ranks | None] = (None, None)

    @classmethod
    def fit(cls, values: Floats, standardise: bool = True) -> Self:
        ordered = np.sort(values)
        distinct, counts = np.unique(ordered, return_counts=True)
        grid = Grid.fit(distinct, int(counts.min()) >= COMMON)
        median, width = map(float, bulk(torch.from_numpy(ordered[:, None])))
        reach = FAR * max(width or np.ptp(distinct), FEWEST_STEPS * grid.step if grid else 0)
        below, above = (
            Ranks.fit(np.append(far, fence)) if len(far) else None
            for far, fence in (
                (-ordered[ordered < median - reach], reach - median),
                (ordered[ordered > median + reach], median + reach),
            )
        )
        offsets = ordered[abs(ordered - median) <= reach] - median
        # Relative to the farthest, so that no square overflows.
        farthest = float(abs(offsets).max()) or 1.0
        deviation = farthest * float((offsets / farthest).std())
        # The sd of a nearly constant column says how seldom it moves, and not how far.
        if np.count_nonzero(offsets) < RARE_SHARE * len(offsets):
            deviation = max(deviation, farthest / RARE_REACH)
        least, most = distinct[0], distinct[-1]
        whole = grid is not None and not grid.decimals
        return cls(
            least,
            most,
            grid,
            median,
            centre=median + offsets.mean() if standardise else 0.0,
            scale=deviation if standardise else 1.0,
            deviation=deviation,
            low=least if whole or counts[0] >= COMMON else 0.0 if least >= 0 else -np.inf,
            high=most if whole or counts[-1] >= COMMON else np.inf,
            tails=(below, above),
        )

    def transform(self, values: Floats) -> Floats:
        near = values.copy()
        for sign, tail in self._tails():
            far = sign * values > tail.least
            ranks = tail.transform(sign * values[far])[:, 0] - tail.levels[0, 0]
            near[far] = sign * (tail.least + self.deviation * ranks)
        return (near[:, None] - self.centre) / self.scale

    def inverse(self, z: Floats, exact: bool) -> Floats:
        near = z[:, 0] * self.scale + self.centre
        values = near.copy()
        for sign, tail in self._tails():
            far = sign * near > tail.least
            ranks = (sign * near[far] - tail.least) / self.deviation + tail.levels[0, 0]
            values[far] = sign * tail.inverse(ranks[:, None], exact)
        if not exact:
            return values
        # Where no row is zero, no pile of samples is.
        values = abs(values) if self.low == 0 < self.least else values
        values = values.clip(self.low, self.high)
        return self.grid.round(values) if self.grid else values

    def spread(self, values: Floats, uniform: Floats) -> Floats:
        # The noise never reaches the next value, and adds at most a twelfth to the variance.
        reach = min(0.96 * self.grid.step, self.deviation) if self.grid else 0
        return self.transform(values) + (uniform - 0.5) * (reach / self.scale)

    @property
    def free_range(self) -> tuple[float, float] | None:
        is_coarse = self.grid and self.grid.step > FINE * self.deviation
        if is_coarse or self._tails() or self.low == 0 < self.least:
            return None
        return (self.low - self.centre) / self.scale, (self.high - self.centre) / self.scale

    def _tails(self) -> list[tuple[int, Ranks]]:
        return [(sign, tail) for sign, tail in zip((-1, 1), self.tails, strict=True) if tail]
