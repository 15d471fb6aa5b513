"""Find repeated points, which real data is full of and which make every comparison a tie."""

from typing import NamedTuple

import numpy as np

from reflowbench.transport.jit import Array, helper, inline

_MIXER = np.uint64(0x9E3779B97F4A7C15)  # 2⁶⁴ over the golden ratio
_HALF = np.uint64(32)


class Duplicates(NamedTuple):
    """The `first_copies` of both clouds."""

    source: Array
    target: Array


@helper
def first_copies(x: Array) -> Array:
    """For each point, the index of the first point that equals it."""
    n = len(x)
    first, table = np.empty(n, np.int64), np.empty(4 * n, np.int64)
    table[:] = -1
    for i in range(n):
        slot = int(_hash(x, i) * len(table) >> 32)
        while table[slot] >= 0 and not _same(x, i, table[slot]):
            slot = slot + 1 if slot + 1 < len(table) else 0
        if table[slot] < 0:
            table[slot] = i
        first[i] = table[slot]
    return first


@helper
def mean_copies(first: Array) -> float:
    """How many points equal a point picked at random, from their `first_copies`."""
    copies, pairs = np.zeros(len(first), np.int64), 0
    for point in first:
        pairs += 2 * copies[point] + 1
        copies[point] += 1
    return pairs / len(first)


@inline
def _hash(x: Array, i: int) -> np.int64:
    """32 bits that depend on every coordinate and its place."""
    total = np.uint64(0)
    for axis in range(x.shape[1]):
        bits = np.float64(x[i, axis] + 0.0).view(np.uint64)  # -0.0 is 0.0
        folded = np.uint32(bits ^ (bits >> _HALF))
        total += np.uint64(folded) * np.uint64(np.uint32(np.uint64(axis + 1) * _MIXER))
    return np.int64((total ^ (total >> _HALF)) * _MIXER >> _HALF)


@inline
def _same(x: Array, i: int, other: int) -> bool:
    axis = 0
    while axis < x.shape[1] and x[i, axis] == x[other, axis]:
        axis += 1
    return axis == x.shape[1]
