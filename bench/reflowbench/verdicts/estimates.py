"""Means over seeds with Student's t intervals, and how they are printed."""

import math
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

from scipy.special import stdtrit

ALPHA = 0.05
BySeed = Mapping[int, float]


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

    def __str__(self) -> str:
        if math.isnan(self.margin):
            return number(self.mean)
        # The mean is not rounded more coarsely than its margin, up to five digits.
        digits = 3 + sum(0 < self.margin < abs(self.mean) / finer for finer in (100, 1000))
        return f"{number(self.mean, digits)} ± {number(self.margin, 2)}"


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
    return Estimate(mean, float(stdtrit(n - 1, 1 - ALPHA / 2)) * sd / math.sqrt(n), sd, n)


def difference(a: BySeed, b: BySeed) -> Estimate | None:
    """a - b, paired over their common seeds."""
    gaps = [a[seed] - b[seed] for seed in a if seed in b]
    return estimate(gaps) if gaps else None


def ratio(a: BySeed, b: BySeed) -> Estimate | None:
    """a / b, paired over their common seeds."""
    ratios = [a[seed] / b[seed] for seed in a if b.get(seed)]
    return estimate(ratios) if ratios else None


def number(value: float, digits: int = 3) -> str:
    """`digits` significant digits, with an exponent only for very small or large values."""
    if not math.isfinite(value):
        return "not finite"
    if value and not 0.001 <= abs(value) < 1e7:
        mantissa, exponent = f"{value:.{digits - 1}e}".split("e")
        return f"{float(mantissa):g}e{int(exponent)}"
    return f"{value + 0.0:.{digits}g}" if abs(value) < 10**digits - 1 else f"{value:.0f}"


def count(n: int, noun: str) -> str:
    return f"{n} {noun}{'' if n == 1 else 's'}"


def listed(names: Iterable[str]) -> str:
    """Each name once, as in a sentence: a, b and c."""
    *first, last = dict.fromkeys(names)
    return f"{', '.join(first)} and {last}" if first else last
