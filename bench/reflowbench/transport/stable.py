"""Stable matching: no source and target are both nearer to each other than to their partners."""

import numpy as np

from reflowbench.transport.clouds import Clouds, Points, like
from reflowbench.transport.eager import eager
from reflowbench.transport.jit import Array, inline, kernel
from reflowbench.transport.kernels.products import squared_distance


@eager
def stable_match(x0: Points, x1: Points, *, stacked: bool = False) -> Points:
    """Gale and Shapley's matching on the rankings by squared distance, ties to the lower index.

    Takes the points that `assign` takes, and answers alike: x0[i] pairs with x1[indices[i]].
    """
    clouds = Clouds.read(x0, x1, stacked)
    clouds.equal_count()
    indices = _match_stack(clouds.x0, clouds.x1)
    return like(indices if stacked else indices[0], x0)


@kernel
def _match_stack(sources: Array, targets: Array) -> Array:
    """Match mutual nearest neighbours, found by walking from each point to its nearest.

    Both sides rank by the same distances, so there is one stable matching, and it contains every
    such pair. The walk finds it in O(n) searches, without sorting or storing any ranking.
    """
    k, n, _ = sources.shape
    columns = np.empty((k, n), np.int64)
    single = np.empty((2, n), np.int64)  # the unmatched sources and targets, in order
    walk = np.empty(2 * n, np.int64)  # sources at even places, targets at odd ones
    for p in range(k):
        x0, x1 = sources[p], targets[p]
        for i in range(n):
            single[0, i] = single[1, i] = i
        left, length = n, 0
        while left:
            if length == 0:
                walk[0], length = single[0, 0], 1
            side = length % 2
            nearest = _nearest(x0, x1, walk[length - 1], side, single[side, :left])
            if length > 1 and nearest == walk[length - 2]:
                i, j = walk[length - 2 + side], walk[length - 1 - side]
                columns[p, i] = j
                _remove(single[0, :left], i)
                _remove(single[1, :left], j)
                left, length = left - 1, length - 2
            else:
                walk[length] = nearest
                length += 1
    return columns


@inline
def _nearest(x0: Array, x1: Array, point: int, side: int, candidates: Array) -> int:
    """The nearest of the candidates, which are targets if `side` is 1 and sources if it is 0."""
    best, least = candidates[0], np.inf
    for candidate in candidates:
        i, j = (point, candidate) if side else (candidate, point)
        distance = squared_distance(x0, i, x1, j)
        if distance < least:
            best, least = candidate, distance
    return best


@inline
def _remove(ordered: Array, value: int) -> None:
    for position in range(len(ordered) - 1):
        if ordered[position] >= value:
            ordered[position] = ordered[position + 1]
