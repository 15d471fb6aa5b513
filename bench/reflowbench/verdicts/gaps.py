"""The one comparison behind every verdict: Student's t on differences that are paired by seed."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from statistics import fmean

from scipy import stats

BySeed = Mapping[int, float]


@dataclass(frozen=True)
class Marks:
    """What one judge gave a run. Lower is better.

    On real data all seeds share the held-out rows, whose luck more seeds cannot average away. A
    judge shows it as each seed's mark on every one of the `folds`, or else as one `rows_error`.
    """

    by_seed: BySeed
    folds: Mapping[int, Sequence[float]] = field(default_factory=dict)
    rows_error: float = 0.0

    @property
    def mean(self) -> float:
        return fmean(self.by_seed.values())


@dataclass(frozen=True)
class Noise:
    """A standard error, and its degrees of freedom."""

    error: float
    freedom: float = math.inf


@dataclass(frozen=True)
class Lead:
    """By how much one run is better than another, on average over their common `seeds`."""

    mean: float
    seeds: int
    of_seeds: Noise
    of_rows: Noise

    @property
    def error(self) -> float:
        return math.hypot(self.of_seeds.error, self.of_rows.error)

    def reach(self, tail: float) -> float:
        """Half the width of the t interval that leaves `tail` on each side."""
        parts = self.of_seeds, self.of_rows
        return math.hypot(*(t_beyond(tail, part.freedom) * part.error for part in parts))

    def exceeds(self, margin: float, tail: float) -> bool:
        """Whether the lead is wide enough to matter, and too wide to be luck."""
        return self.mean > max(margin, self.reach(tail))


def lead(ours: Marks, theirs: Marks) -> Lead:
    seeds = [seed for seed in ours.by_seed if seed in theirs.by_seed]
    gaps = [theirs.by_seed[seed] - ours.by_seed[seed] for seed in seeds]
    by_fold = [
        [b - a for a, b in zip(ours.folds[seed], theirs.folds[seed], strict=True)]
        for seed in seeds
        if ours.folds.get(seed) and theirs.folds.get(seed)
    ]
    if by_fold:
        of_rows = _noise([fmean(fold) for fold in zip(*by_fold, strict=True)])
    else:
        of_rows = Noise(max(ours.rows_error, theirs.rows_error))
    return Lead(fmean(gaps or [theirs.mean - ours.mean]), len(seeds), _noise(gaps), of_rows)


def _noise(values: Sequence[float]) -> Noise:
    """Of the values' mean. One value bounds nothing."""
    if (n := len(values)) < 2:
        return Noise(math.inf)
    return Noise(math.dist(values, [fmean(values)] * n) / math.sqrt(n * (n - 1)), n - 1)


@cache
def t_beyond(tail: float, freedom: float) -> float:
    return float(stats.t.isf(tail, freedom))
