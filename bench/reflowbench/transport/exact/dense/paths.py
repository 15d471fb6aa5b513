"""Shortest augmenting paths in float32, for the rows that the auction leaves without a column.

The auction's last few rows would outbid each other across the whole problem, ε at a time.
Dijkstra's search finds the same rise in prices in one go.
"""

import numpy as np

from reflowbench.transport.exact.dense.auction import FREE
from reflowbench.transport.jit import Array, helper, inline
from reflowbench.transport.kernels.products import BLOCK, aligned
from reflowbench.transport.kernels.simd import (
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
    store,
)


@helper
def complete(cost: Array, price: Array, owner: Array, column: Array) -> None:
    """Give every row a column. Updates `price` and `owner`, and fills its inverse, `column`."""
    n = len(owner)
    column[:] = FREE
    for j in range(n):
        if owner[j] != FREE:
            column[owner[j]] = j
    distance, open_price = aligned(len(price), price), aligned(len(price), price)
    settled, rows = np.empty(n, np.int64), np.empty(n, np.int64)
    offsets, lengths = np.empty(n, np.float32), np.empty(n, np.float32)
    for root in range(n):
        if column[root] != FREE:
            continue
        for j in range(len(price)):
            distance[j], open_price[j] = np.inf, price[j]
        i, offset, count = root, np.float32(0), 0
        while True:
            j = _relax(cost, i, offset, open_price, distance)
            rows[count], offsets[count] = i, offset
            settled[count], lengths[count] = j, distance[j]
            count += 1
            if owner[j] == FREE:
                break
            i = owner[j]
            offset = distance[j] - (cost[i, j] + price[j])
            distance[j] = open_price[j] = np.inf  # settled
        # Finding the predecessors along this one path is cheaper than keeping every column's.
        step = count - 1
        while step >= 0:
            j, length = settled[step], lengths[step]
            while step > 0 and cost[rows[step], j] + price[j] + offsets[step] > length:
                step -= 1
            owner[j], column[rows[step]] = rows[step], j
            step -= 1
        # Only differences of prices count. Holding the median column still keeps most precise.
        level = lengths[min(count - 1, n // 2)]
        fall = lengths[count - 1] - level
        if fall > 0:
            for j in range(n):
                if open_price[j] < np.inf:
                    price[j] -= fall
        for step in range(count - 1):
            price[settled[step]] += level - lengths[step]


@inline
def _relax(cost: Array, i: int, offset: np.float32, price: Array, distance: Array) -> int:
    """Lower `distance` by way of row i, and return the nearest column."""
    width = cost.shape[1]
    shift = splat(offset)
    best = splat(np.float32(np.inf))
    start = block = splat(np.float32(0))
    for j in range(0, width, BLOCK):
        least = splat(np.float32(np.inf))
        for part in range(0, BLOCK, LANES):
            via_row = add(add(load(cost, i * width + j + part), load(price, j + part)), shift)
            shorter = minimum(via_row, load(distance, j + part))
            store(distance, j + part, shorter)
            least = minimum(shorter, least) if part else shorter
        start = if_less(least, best, block, start)
        best = minimum(least, best)
        block = add(block, splat(np.float32(BLOCK)))
    lowest = smallest(best)
    j = int(lane(start, first_bit(at_most(best, lowest))))
    found = 0
    for part in range(0, BLOCK, LANES):
        found |= at_most(load(distance, j + part), lowest) << part
    return j + first_bit(found)
