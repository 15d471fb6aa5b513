"""Bertsekas' auction with ε-scaling: near-optimal prices, quickly.

A row without a column takes its cheapest one, evicts the owner, and raises the price to where it
would as soon have its second choice, but by at least ε. The constants here set only the speed:
exactness is established afterwards.
"""

import numpy as np

from reflowbench.transport.jit import Array, helper, inline
from reflowbench.transport.kernels.duplicates import Duplicates
from reflowbench.transport.kernels.products import BLOCK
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
)

FREE = -1

FIRST_EPSILON = 0.25  # for clouds of unit size
_LAST_EPSILON = 1e-6  # float32 cannot add much less to a price
EPSILON_RATIO = 4.0
OVERPAID_SHARE = 0.3  # ε is small enough once it has decided so few of the standing bids
_AT_ONCE = 8
_BIDS_PER_ROW = 50  # in one round; ends price wars that ε is too small to end


@helper
def auction(
    cost: Array, duplicates: Duplicates, far_columns: int, price: Array, owner: Array
) -> None:
    """Raise `price` and fill `owner` with each column's row. Some columns are left FREE."""
    n = len(owner)
    queue, overpaid = np.empty(n, np.int64), np.zeros(n, np.bool_)
    # To fill a far column, bids would have to lift every other price a long way, ε at a time.
    stragglers = min(n // 4, 3 + n // 256 + far_columns)
    epsilon = FIRST_EPSILON
    while epsilon > _LAST_EPSILON:
        _round(cost, np.float32(epsilon), stragglers, price, owner, overpaid, queue)
        count = 0
        for j in range(n):
            count += overpaid[j]
        if count <= OVERPAID_SHARE * n:
            # Float32 paths place these rows faster than exact ones, except among repeated points.
            for j in range(n):
                if (
                    overpaid[j]
                    and duplicates.target[j] == j
                    and duplicates.source[owner[j]] == owner[j]
                ):
                    owner[j] = FREE
            return
        epsilon /= EPSILON_RATIO


@helper
def _round(
    cost: Array,
    epsilon: np.float32,
    stragglers: int,
    price: Array,
    owner: Array,
    overpaid: Array,
    queue: Array,
) -> None:
    """Free every row, then take bids until only `stragglers` rows are waiting."""
    n = len(owner)
    for i in range(n):
        queue[i], owner[i], overpaid[i] = i, FREE, False
    wanted, reals = np.empty(_AT_ONCE, np.int64), np.empty((2, _AT_ONCE), np.float32)
    gaps, offered, waiting, bids = reals[0], reals[1], n, 0
    while waiting > stragglers and bids < _BIDS_PER_ROW * n:
        evicted = 0
        for first in range(0, waiting, _AT_ONCE):
            # These rows look before any of them bids, so that the processor overlaps the searches.
            for k in range(min(_AT_ONCE, waiting - first)):
                j, gaps[k] = _best_column(cost, queue[first + k], price)
                wanted[k], offered[k] = j, price[j] + max(gaps[k], epsilon)
            for k in range(min(_AT_ONCE, waiting - first)):
                j, loser = np.uint64(wanted[k]), queue[first + k]
                if offered[k] > price[j]:
                    price[j], overpaid[j] = offered[k], gaps[k] < epsilon
                    owner[j], loser = loser, owner[j]
                queue[np.uint64(evicted)] = loser
                evicted += loser != FREE
        waiting, bids = evicted, bids + waiting


@inline
def _best_column(cost: Array, i: int, price: Array) -> tuple[np.uint64, np.float32]:
    """Row i's cheapest column at these prices, and how much dearer its second choice is."""
    width = cost.shape[1]
    row = i * width
    best = second = splat(np.float32(np.inf))
    start = block = splat(np.float32(0))
    for j in range(0, width, BLOCK):
        least = _offers(cost, row, price, j)
        for part in range(LANES, BLOCK, LANES):
            least = minimum(least, _offers(cost, row, price, j + part))
        second = minimum(second, if_less(best, least, least, best))
        start = if_less(least, best, block, start)
        best = minimum(least, best)
        block = add(block, splat(np.float32(BLOCK)))
    lowest = smallest(best)
    winners = at_most(best, lowest)
    j = int(lane(start, first_bit(winners)))
    # Each lane kept only the least of its columns in a block, so the winning block is read again.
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
