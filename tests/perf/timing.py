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


def fastest(
    peers: dict[str, Callable[[], Any]], summarise: Callable[[Any], Any]
) -> tuple[str, float, Any] | None:
    """The name, time and summarised result of the fastest peer whose summary is not None.

    Each runs in a process of its own, which is ended once it can no longer be the fastest.
    """
    context = multiprocessing.get_context("fork")
    winner = None
    for name, work in peers.items():
        receiver, sender = context.Pipe(duplex=False)
        process = context.Process(target=_time_and_send, args=(work, summarise, sender))
        process.start()
        sender.close()
        if receiver.poll(winner and 1.1 * winner[1] + 4 * BUDGET):
            seconds, summary = receiver.recv(), receiver.recv()
            if summary is not None and (winner is None or seconds < winner[1]):
                winner = name, seconds, summary
        process.kill()
        process.join()
    return winner


def _time_and_send(work: Callable[[], Any], summarise: Callable[[Any], Any], sender: Any) -> None:
    seconds, result = best_time(work)
    sender.send(seconds)
    sender.send(summarise(result))


def geometric_mean(work: str, peer: str, rows: Sequence[Row], target: float) -> Row:
    """A row whose ratio is the geometric mean of the rows' ratios."""
    ours = statistics.geometric_mean(row.ours_seconds for row in rows)
    theirs = statistics.geometric_mean(row.peer_seconds for row in rows)
    return Row(f"{work}, geometric mean", peer, ours, theirs, target)
