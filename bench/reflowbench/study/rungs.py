"""The rungs of a race: how much compute and how many seeds to try next, in the time left."""

import heapq
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

FEWEST_STEPS, FIRST_STEPS, MOST_STEPS, CLIMB = 60, 250, 10**8, 4
# A rung that is less than this many times the last is not worth starting.
LEAST_CLIMB = 1.5
SEEDS, CLOSE_SEEDS, MOST_SEEDS = 3, 5, 20
# From this many steps on, a close call gains more from seeds than from steps.
AMPLE_STEPS = 2000
# Plans leave this share of a seed's time for bad luck. What is left of it goes to further seeds.
RESERVE = 0.1
# A lower rung is judged by fewer samples, or judging would take longer than training.
THOROUGH_STEPS, LEAST_THOROUGH = 900, 0.25
# The share of a cell's fixed time that no number of samples changes.
SETTING_UP = 0.1


def thoroughness(steps: int) -> float:
    return min(max(steps / THOROUGH_STEPS, LEAST_THOROUGH), 1)


def fixed_share(steps: int) -> float:
    """Of the time that a cell takes beside its steps, when it is judged thoroughly."""
    return SETTING_UP + (1 - SETTING_UP) * thoroughness(steps)


@dataclass(frozen=True)
class Rung:
    """These methods at a budget of `steps` plain steps, with the first so many seeds."""

    steps: int
    seeds: int
    methods: list[str]


class Pace(NamedTuple):
    """The wall seconds of a cell: those of judging it thoroughly, and those of each plain step."""

    fixed: float
    per_step: float

    @classmethod
    def of(cls, steps: int, whole: float, stepping: float) -> "Pace":
        return cls((whole - stepping) / fixed_share(steps), stepping / steps)

    def seconds(self, steps: int) -> float:
        return fixed_share(steps) * self.fixed + steps * self.per_step


@dataclass(frozen=True)
class Clock:
    """A method with no pace has failed, and takes no time."""

    paces: Mapping[str, Pace]
    workers: int
    seconds_left: float

    def seconds(self, rung: Rung) -> float:
        """As the queue hands cells out: seed by seed, the longest first."""
        paces = (self.paces[method] for method in rung.methods if method in self.paces)
        cells = sorted((pace.seconds(rung.steps) for pace in paces), reverse=True)
        ends = [0.0] * self.workers
        for cell in cells * rung.seeds:
            heapq.heapreplace(ends, ends[0] + cell)
        return max(ends)

    def highest(self, rung: Rung, after: float = 0) -> Rung:
        """With as many steps as fit, rounded down to two digits."""
        steps, room = FEWEST_STEPS, (1 - RESERVE / rung.seeds) * self.seconds_left - after
        while steps < MOST_STEPS and self.seconds(replace(rung, steps=_above(steps))) <= room:
            steps = _above(steps)
        return replace(rung, steps=steps)


def _above(steps: int) -> int:
    return steps + 10 ** (len(str(steps)) - 2)


def next_rung(last: Rung, methods: list[str], clock: Clock, is_close: bool) -> Rung | None:
    """A higher rung if there is time for one, or else the last with more seeds, or else None."""
    seeds = CLOSE_SEEDS if is_close and last.steps >= AMPLE_STEPS else SEEDS
    seeds = min(max(seeds, clock.workers // len(methods)), MOST_SEEDS)
    rung = Rung(CLIMB * last.steps, seeds, methods)
    if clock.highest(rung, after=clock.seconds(rung)).steps >= 2 * rung.steps:
        return rung
    # This rung is the last, so it takes all of the time, with fewer seeds only if it must.
    for fewer in range(seeds, min(last.seeds, SEEDS) - 1, -1):
        final = clock.highest(replace(rung, seeds=fewer))
        if final.steps >= LEAST_CLIMB * last.steps:
            return final
    for more in range(MOST_SEEDS - last.seeds, 0, -1):
        if clock.seconds(replace(last, seeds=more)) <= (1 + RESERVE / SEEDS) * clock.seconds_left:
            return replace(last, seeds=last.seeds + more)
    return None
