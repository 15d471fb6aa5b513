"""The rungs of a race: how much compute and how many seeds to try next, in the time left."""

import heapq
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

FIRST_STEPS, CLIMB = 250, 4
# A rung that is less than this many times the last is not worth starting.
LEAST_CLIMB = 1.5
SEEDS, CLOSE_SEEDS, MOST_SEEDS = 3, 5, 20
# From this many steps on, a close call gains more from seeds than from steps.
AMPLE_STEPS = 2000
# Plans leave this share of the time for bad luck. What is left of it goes to further seeds.
RESERVE = 0.05


@dataclass(frozen=True)
class Rung:
    """These methods at a budget of `steps` plain steps, with the first so many seeds."""

    steps: int
    seeds: int
    methods: list[str]


class Pace(NamedTuple):
    """The wall seconds of a cell: those that it takes anyway, and those of each plain step."""

    fixed: float
    per_step: float


@dataclass(frozen=True)
class Clock:
    """`paces` has one entry for each method that goes on."""

    paces: Sequence[Pace]
    workers: int
    seconds_left: float

    def seconds(self, steps: float, seeds: int) -> float:
        """As the queue hands cells out: seed by seed, the longest first."""
        cells = sorted((pace.fixed + steps * pace.per_step for pace in self.paces), reverse=True)
        ends = [0.0] * self.workers
        for cell in cells * seeds:
            heapq.heapreplace(ends, ends[0] + cell)
        return max(ends)

    def most_steps(self, seeds: int, after: float = 0) -> int:
        """Rounded down to two digits."""
        steps, room = float(FIRST_STEPS), (1 - RESERVE) * self.seconds_left - after
        while self.seconds(steps * 1.02, seeds) <= room and steps < 1e9:
            steps *= 1.02
        unit = 10 ** (math.floor(math.log10(steps)) - 1)
        return int(steps // unit * unit)


def next_rung(last: Rung, methods: list[str], clock: Clock, is_close: bool) -> Rung | None:
    """A higher rung if there is time for one, or else the last with more seeds, or else None."""
    seeds = CLOSE_SEEDS if is_close and last.steps >= AMPLE_STEPS else SEEDS
    seeds = min(max(seeds, clock.workers // len(methods)), MOST_SEEDS)
    steps = CLIMB * last.steps
    if clock.most_steps(seeds, after=clock.seconds(steps, seeds)) >= 2 * steps:
        return Rung(steps, seeds, methods)
    # This rung is the last, so it takes all of the time, with fewer seeds only if it must.
    for fewer in range(seeds, min(last.seeds, SEEDS) - 1, -1):
        steps = clock.most_steps(fewer)
        if steps >= LEAST_CLIMB * last.steps:
            return Rung(steps, fewer, methods)
    counts = range(1, MOST_SEEDS - last.seeds + 1)
    more = [n for n in counts if clock.seconds(last.steps, n) <= (1 + RESERVE) * clock.seconds_left]
    return replace(last, seeds=last.seeds + more[-1]) if more else None
