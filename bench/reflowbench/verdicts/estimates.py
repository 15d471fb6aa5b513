"""Means over seeds with Student's t intervals."""

import math
from collections.abc import Collection
from dataclasses import dataclass

from reflowbench.verdicts.gaps import BySeed, t_beyond

ALPHA = 0.05


@dataclass(frozen=True)
class Estimate:
    """mean ± margin. One seed has no margin; one value that is not finite voids the mean."""

    mean: float
    margin: float = math.nan
    sd: float = math.nan
    seeds: int = 1

    @property
    def low(self) -> float:
        return self.mean - self.margin

    @property
    def high(self) -> float:
        return self.mean + self.margin

    @property
    def is_finite(self) -> bool:
        return math.isfinite(self.mean)


def estimate(values: Collection[float]) -> Estimate:
    """The mean, with its 95% interval."""
    n = len(values)
    if not all(map(math.isfinite, values)):
        return Estimate(math.nan, seeds=n)
    # Measured from one of the values, so that equal values have a spread of exactly 0.
    first = next(iter(values))
    mean = first + math.fsum((value - first) / n for value in values)
    if n == 1:
        return Estimate(mean)
    sd = math.hypot(*(value - mean for value in values)) / math.sqrt(n - 1)
    return Estimate(mean, t_beyond(ALPHA / 2, n - 1) * sd / math.sqrt(n), sd, n)


def difference(a: BySeed, b: BySeed) -> Estimate | None:
    """a - b, paired over their common seeds."""
    gaps = [a[seed] - b[seed] for seed in a if seed in b]
    return estimate(gaps) if gaps else None


def ratio(a: BySeed, b: BySeed) -> Estimate | None:
    """a / b, paired over their common seeds."""
    ratios = [a[seed] / b[seed] for seed in a if b.get(seed)]
    return estimate(ratios) if ratios else None
