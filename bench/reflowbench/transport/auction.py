"""Bertsekas' auction with ε-scaling: near-optimal prices, quickly.

A row without a column takes its cheapest one, evicts the owner, and raises the price to where it
would as soon have its second choice, but by at least ε. Nothing here needs to be exact.
"""

import numpy as np

from reflowbench.transport.jit import Array, helper, inline
from reflowbench.transport.lanes import (
    LANES,
    add,
    at_most,
    first_bit,
    if_less,
    lane,
    load,
    minimum,
    smallest,
    splat,
)
from reflowbench.transport.products import BLOCK

FREE = -1


@helper
def auction(cost: Array, price: Array, owner: Array, epsilon: float, P: Array, S: Array) -> float:
    """Update `price` and fill `owner`, each column's row or FREE."""
    n = len(owner)
    queue = np.empty(n + 1, np.int64)
    slack = np.zeros(n, np.float32)
    epsilon *= P[0]
    while True:
        owner[:] = FREE
        for i in range(n):
            queue[i] = i
        S[0] += _bid_until(int(n * P[2]), cost, price, owner, queue, slack, np.float32(epsilon))
        S[1] += 1
        loose = 0
        for j in range(n):
            loose += owner[j] != FREE and slack[j] > 0
        if loose <= P[3] * n or epsilon < P[4]:
            break
        epsilon /= P[1]
    if P[5]:
        for j in range(n):
            if slack[j] > 0:
                owner[j] = FREE
    return epsilon


@inline
def _bid_until(stragglers, cost, price, owner, queue, slack, epsilon):
    waiting = len(owner)
    bids = 0
    while waiting > stragglers and bids < 50 * len(owner):
        bids += waiting
        evicted = 0
        for position in range(waiting):
            i = queue[position]
            j, gap = _best_column(cost, i, price)
            price[j] += max(gap, epsilon)
            slack[j] = epsilon - gap
            queue[np.uint64(evicted)] = owner[j]
            evicted += owner[j] != FREE
            owner[j] = i
        waiting = evicted
    return bids


@inline
def _best_column(cost: Array, i: int, price: Array) -> tuple[np.uint64, float]:
    """Row i's cheapest column at these prices, and how much dearer its second choice is."""
    width = cost.shape[1]
    row = i * width
    best = second = splat(np.float32(np.inf))
    start = block = splat(np.float32(0))
    for j in range(0, width, BLOCK):
        least = minimum(
            minimum(_offers(cost, row, price, j), _offers(cost, row, price, j + LANES)),
            minimum(
                _offers(cost, row, price, j + 2 * LANES), _offers(cost, row, price, j + 3 * LANES)
            ),
        )
        second = minimum(second, if_less(best, least, least, best))
        start = if_less(least, best, block, start)
        best = minimum(least, best)
        block = add(block, splat(np.float32(BLOCK)))
    lowest = smallest(best)
    winners = at_most(best, lowest)
    winner = first_bit(winners)
    j = np.int64(lane(start, winner))
    # Only the least of every four columns was kept, so the winner's block is looked at again.
    rest, found = if_less(lowest, best, best, second), 0
    for part in range(0, BLOCK, LANES):
        offers = _offers(cost, row, price, j + part)
        found |= at_most(offers, lowest) << part
        rest = minimum(rest, if_less(lowest, offers, offers, rest))
    tied = (winners & (winners - 1)) | (found & (found - 1))
    gap = lane(smallest(rest), 0) - lane(lowest, 0)
    return np.uint64(j + first_bit(found)), np.float32(0) if tied else gap


@inline
def _offers(cost: Array, row: int, price: Array, j: int) -> Array:
    return add(load(cost, row + j), load(price, j))
