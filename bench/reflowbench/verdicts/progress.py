"""Runs as curves: the best validation score that each reaches within so much compute."""

import math
from statistics import fmean

from reflowbench.verdicts.runs import Run

# Snapshots of different runs lie at about the same seconds, and at least √2 from the next.
SAME_TIME = 1.18


def best_within(run: Run, sampling: str, seconds: float) -> dict[int, float]:
    """By seed. It is empty until every seed has a snapshot with a finite score."""
    best = {
        seed: min(
            (s.score for s in shots if s.seconds <= seconds * SAME_TIME and s.score < math.inf),
            default=math.inf,
        )
        for seed, shots in run.snapshots.get(sampling, {}).items()
    }
    return {} if math.inf in best.values() else best


def times(runs: list[Run], sampling: str) -> list[float]:
    """When snapshots were taken, with those at about the same time counted once."""
    seeds = (shots for run in runs for shots in run.snapshots.get(sampling, {}).values())
    distinct: list[float] = []
    for seconds in sorted({shot.seconds for shots in seeds for shot in shots}, reverse=True):
        if seconds > 0 and (not distinct or seconds * SAME_TIME < distinct[-1]):
            distinct.append(seconds)
    return distinct[::-1]


def seconds_to_reach(run: Run, sampling: str, target: float) -> float:
    """For a run that ends at or below the target. Without a curve, that is its whole cost."""
    for seconds in times([run], sampling):
        if (best := best_within(run, sampling, seconds)) and fmean(best.values()) <= target:
            return seconds
    return run.seconds
