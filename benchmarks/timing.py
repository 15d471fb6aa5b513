"""Time our code and a peer's side by side, on one thread each."""

import math
import multiprocessing
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from threadpoolctl import threadpool_limits

BUDGET = 0.25
"""Seconds for which a quick call is repeated."""
NEAR = 1.5
"""A peer that takes this many times as long as the fastest is out of a race."""


@dataclass(frozen=True)
class Row:
    work: str
    peer: str
    ours_seconds: float
    peer_seconds: float
    target: float | None
    """The least `ratio` that meets the goal; None where the row is only reported."""

    @property
    def ratio(self) -> float:
        return self.peer_seconds / self.ours_seconds


def best_time(work: Callable[[], Any], budget: float = BUDGET) -> tuple[float, Any]:
    """The shortest time of `work` over `budget` seconds of calls, at least one, and its result."""
    best, start = math.inf, time.perf_counter()
    with threadpool_limits(1):
        while True:
            before = time.perf_counter()
            result = work()
            after = time.perf_counter()
            best = min(best, after - before)
            if after - start >= budget:
                return best, result


def race(peers: dict[str, Callable[[], Any]], sound: Callable[[Any], bool]) -> dict[str, float]:
    """The seconds of each peer that gives a `sound` result in not much over the fastest's time.

    Each runs in a process of its own, which is ended once it is too slow.
    """
    context = multiprocessing.get_context("fork")
    times: dict[str, float] = {}
    for name, work in peers.items():
        receiver, sender = context.Pipe(duplex=False)
        process = context.Process(target=_time_and_send, args=(work, sound, sender))
        process.start()
        sender.close()
        if receiver.poll(NEAR * min(times.values()) + 0.1 if times else None):
            seconds = receiver.recv()
            if receiver.recv():
                times[name] = seconds
        process.kill()
        process.join()
    ranked = sorted(times, key=times.__getitem__)
    return {name: times[name] for name in ranked if times[name] < NEAR * times[ranked[0]]}


def winner(peers: dict[str, Callable[[], Any]], times: dict[str, float]) -> tuple[str, float]:
    """The fastest of a race. Leaders under a second run again, since a first call is slower."""
    leaders = [name for name in list(times)[:2] if times[name] < 1]
    times = times | {name: min(times[name], best_time(peers[name])[0]) for name in leaders}
    return min(times.items(), key=lambda entry: entry[1])


def _time_and_send(work: Callable[[], Any], sound: Callable[[Any], bool], sender: Any) -> None:
    seconds, result = best_time(work, budget=0.02)
    sender.send(seconds)
    sender.send(sound(result))


def geometric_mean(work: str, peer: str, rows: Sequence[Row], target: float) -> Row:
    """A row whose ratio is the geometric mean of the rows' ratios."""
    ours = statistics.geometric_mean(row.ours_seconds for row in rows)
    theirs = statistics.geometric_mean(row.peer_seconds for row in rows)
    return Row(f"{work}, geometric mean", peer, ours, theirs, target)
