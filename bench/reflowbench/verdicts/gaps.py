"""The interval of the difference between two scores, from the noise of seeds and of held-out rows.

Seeds scatter in proportion to the score's height above the floor, so they are compared on the scale
asinh((score - floor) / margin): linear within the margin, logarithmic beyond it.
"""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from statistics import fmean

import numpy as np
from scipy.special import fdtri, stdtrit

from reflowbench.verdicts.estimates import ALPHA, BySeed

# Runs this near a pair on the scale (a factor of e) are taken to be as noisy as the pair.
NEAR = 1.0
# A pair whose variance lies beyond this quantile, given that of such runs, is not pooled with them.
STANDS_OUT = 0.7
# Two runs of one method differ by rounding at most, which is no evidence.
ROUNDING = 1e-6


@dataclass(frozen=True, eq=False)
class Scores:
    """A run's finite scores by seed and, on real data, each seed's scores on the folds."""

    by_seed: BySeed
    folds: Mapping[int, list[float]] = field(default_factory=dict)

    @property
    def mean(self) -> float:
        return fmean(self.by_seed.values())


@dataclass(frozen=True)
class Scale:
    floor: float
    unit: float

    def __call__(self, score: float) -> float:
        return math.asinh((score - self.floor) / self.unit)

    def inverse(self, position: float) -> float:
        return self.floor + self.unit * math.sinh(max(-700, min(position, 700)))

    def slope(self, a: float, b: float) -> float:
        if math.isclose(a, b, rel_tol=ROUNDING, abs_tol=ROUNDING * self.unit):
            return 1 / math.hypot(self.unit, a - self.floor)
        return (self(b) - self(a)) / (b - a)


@dataclass(frozen=True)
class Noise:
    """A variance of a mean, and its degrees of freedom."""

    variance: float
    freedom: float


@dataclass(frozen=True)
class Gap:
    """How far `other` lies above `base`, two means over the same `seeds`."""

    base: float
    other: float
    seeds: int
    scale: Scale
    of_seeds: Noise
    of_rows: Noise

    @property
    def mean(self) -> float:
        same = math.isclose(self.other, self.base, rel_tol=ROUNDING)
        return 0.0 if same else self.other - self.base

    def interval(self, tail: float = ALPHA / 2) -> tuple[float, float]:
        """In the score's units, with `tail` outside on each side. One seed bounds nothing."""
        if self.seeds < 2:
            return -math.inf, math.inf
        parts = self.of_seeds, self.of_rows
        variance = sum(part.variance for part in parts)
        if variance < ROUNDING**2:
            return self.mean, self.mean
        # Satterthwaite's degrees of freedom.
        freedom = variance**2 / sum(part.variance**2 / part.freedom for part in parts)
        t, scale = float(stdtrit(freedom, 1 - tail)), self.scale
        seeds, rows = (t * math.sqrt(part.variance) for part in parts)
        # The rows' noise adds to the score itself, so the scale must not stretch it.
        rows /= scale.slope(self.base, self.other)
        down, up = (
            math.hypot(scale.inverse(scale(self.other) + x) - self.other, rows)
            for x in (-seeds, seeds)
        )
        return self.other - self.base - down, self.other - self.base + up

    def is_clear(self, tail: float = ALPHA / 2) -> bool:
        return self.interval(tail)[0] > 0

    def is_within(self, margin: float) -> bool:
        """Two one-sided tests, each at ALPHA."""
        low, high = self.interval(ALPHA)
        return -margin <= low and high <= margin

    def with_seeds(self, seeds: int) -> "Gap":
        """The gap as more seeds would show it, if its means and their scatter stayed."""
        variance, freedom = self.of_seeds.variance, self.of_seeds.freedom
        noise = Noise(variance * self.seeds / seeds, freedom * (seeds - 1) / (self.seeds - 1))
        return replace(self, seeds=seeds, of_seeds=noise)


def gap(base: Scores, other: Scores, scale: Scale, peers: Iterable[Scores] = ()) -> Gap | None:
    """Paired over common seeds. The `peers` with like scores help to tell how seeds scatter."""
    seeds = [seed for seed in base.by_seed if seed in other.by_seed]
    if not seeds:
        return None
    a, b = (fmean(run.by_seed[seed] for seed in seeds) for run in (base, other))
    if len(seeds) == 1:
        return Gap(a, b, 1, scale, Noise(math.inf, 1), Noise(0, 1))
    like = [
        peer
        for peer in peers
        if peer not in (base, other)
        and set(seeds) <= set(peer.by_seed)
        and min(scale(a), scale(b)) - NEAR <= scale(peer.mean) <= max(scale(a), scale(b)) + NEAR
    ]
    table = np.array([[scale(run.by_seed[seed]) for seed in seeds] for run in (base, other, *like)])
    of_rows = _noise_of_rows(base, other, seeds)
    of_rows = replace(of_rows, variance=of_rows.variance * scale.slope(a, b) ** 2)
    return Gap(a, b, len(seeds), scale, _noise_of_seeds(table), of_rows)


def _noise_of_seeds(table: np.ndarray) -> Noise:
    """Of the first two rows' difference. Rows are runs, and columns seeds.

    Pooling adds degrees of freedom, but never lowers the variance below the pair's own.
    """
    runs, seeds = table.shape
    own, pooled = (2 * _interaction(rows) / seeds for rows in (table[:2], table))
    if runs == 2 or own < ROUNDING**2:
        return Noise(own, seeds - 1)
    rest = (pooled * (runs - 1) - own) / (runs - 2)
    if own > rest * fdtri(seeds - 1, (runs - 2) * (seeds - 1), STANDS_OUT):
        return Noise(own, seeds - 1)
    return Noise(max(own, pooled), (runs - 1) * (seeds - 1))


def _noise_of_rows(base: Scores, other: Scores, seeds: list[int]) -> Noise:
    """What folds add in a two-way analysis of variance, in the score's own units."""
    sizes = {len(run.folds.get(seed, ())) for run in (base, other) for seed in seeds}
    if len(sizes) > 1 or (folds := sizes.pop()) < 2:
        return Noise(0, 1)
    table = np.array([np.subtract(other.folds[seed], base.folds[seed]) for seed in seeds])
    between, within = float(table.mean(0).var(ddof=1)) / folds, _interaction(table) / table.size
    if not between > within:
        return Noise(0, 1)
    spread = (between**2 + within**2 / (len(seeds) - 1)) / (folds - 1)
    return Noise(between - within, (between - within) ** 2 / spread)


def _interaction(table: np.ndarray) -> float:
    """The mean square that is left when the means of rows and columns are taken out."""
    residuals = table - table.mean(0) - table.mean(1, keepdims=True) + table.mean()
    return float((residuals**2).sum()) / math.prod(n - 1 for n in table.shape)
