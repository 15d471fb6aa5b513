"""Turn a nearly optimal pairing into the optimal one, in float64 on the original points.

A pairing is optimal if at some prices every row holds its cheapest column. Rows that do not are
freed and placed again by shortest augmenting paths. The sketch only rules out pairs that are too
dear by more than its error bound; every pair that could matter is measured from its coordinates.
"""

from typing import NamedTuple

import numpy as np

from reflowbench.transport.auction import FREE
from reflowbench.transport.duplicates import first_copies
from reflowbench.transport.jit import Array, helper, inline
from reflowbench.transport.lanes import LANES, add, at_most, first_bit, load, splat
from reflowbench.transport.products import BLOCK, squared_distance
from reflowbench.transport.sketch import ROUNDING, Sketch

_FLOAT64_ROUNDING = 2.0**-53


class _Market(NamedTuple):
    x0: Array
    x1: Array
    sketch: Sketch
    price: Array
    floor: Array  # float32: the prices in the sketch's terms, less all error of the column's making
    owner: Array
    column: Array
    shortlist: Array


class _Search(NamedTuple):
    distance: Array  # infinite between searches
    parent: Array
    reached: Array  # the settled columns, then the open ones
    twin: Array  # each row's first copy
    scanned: Array  # by first copy: the last search that went through it


@helper
def make_exact(
    x0: Array, x1: Array, sketch: Sketch, price: Array, owner: Array, column: Array, S: Array
) -> None:
    """Update a complete pairing, `column` and its inverse `owner`, from any prices."""
    n = len(x0)
    floor = np.empty(sketch.cost.shape[1], np.float32)
    floor[:] = np.inf
    market = _Market(x0, x1, sketch, price, floor, owner, column, np.empty(n, np.int64))
    search = _Search(
        np.empty(n),
        np.empty(n, np.int64),
        np.empty(n, np.int64),
        first_copies(x0),
        np.zeros(n, np.int64),
    )
    search.distance[:] = np.inf
    _repair(market, search, first_copies(x1), np.empty(n), np.empty(n), S)


@inline
def _repair(market: _Market, search: _Search, twin: Array, lowest: Array, slack: Array, S) -> None:
    n, price, column = len(twin), market.price, market.column
    # Copies of one target get one price, or all their owners would want the cheapest copy.
    for j in range(n):
        price[twin[j]] = min(price[twin[j]], price[j])
    for j in range(n):
        _set_price(market, j, price[twin[j]])
    for i in range(n):
        held = _offer(market, i, column[i])
        if search.twin[i] == i:
            lowest[i] = held
            for position in range(_shortlist(market, i, held)):
                if twin[market.shortlist[position]] != twin[column[i]]:
                    lowest[i] = min(lowest[i], _offer(market, i, market.shortlist[position]))
        slack[i] = held - lowest[search.twin[i]]
        if slack[i] > 0:
            market.owner[column[i]] = FREE
            column[i] = FREE
    searches = 0
    for i in range(n):
        radius = 2 * slack[i] + market.sketch.gain * market.sketch.row_error[i]
        while column[i] == FREE:
            searches += 1
            _augment(market, search, searches, i, lowest[search.twin[i]], radius, S)
            radius *= 4
    S[5] += searches


@inline
def _augment(
    market: _Market, search: _Search, stamp: int, root: int, lowest: float, radius: float, S
) -> None:
    """Place row `root` by the shortest path to a free column, if there is one within `radius`."""
    distance, reached, owner = search.distance, search.reached, market.owner
    i, offset, nearest = root, -lowest, -np.inf
    settled, count, end = 0, 0, FREE
    while True:
        if search.scanned[search.twin[i]] != stamp:  # a copy of a scanned row leads nowhere new
            search.scanned[search.twin[i]] = stamp
            S[4] += 1
            for position in range(_shortlist(market, i, radius - offset)):
                j = market.shortlist[position]
                if distance[j] <= nearest:
                    continue
                S[6] += 1
                length = max(_offer(market, i, j) + offset, nearest)
                if length < distance[j] and length <= radius:
                    if distance[j] == np.inf:
                        reached[count] = j
                        count += 1
                    distance[j], search.parent[j] = length, i
                    if owner[j] == FREE:
                        end, radius = j, length
        if settled == count:
            break
        j = _settle_nearest(search, settled, count, nearest)
        nearest = distance[j]
        if end != FREE and nearest >= radius:
            break
        settled += 1
        i = owner[j]
        offset = nearest - _offer(market, i, j)
    if end != FREE:
        for position in range(settled):
            j = reached[position]
            _set_price(market, j, market.price[j] + (radius - distance[j]))
    while end != FREE:
        i = search.parent[end]
        owner[end] = i
        end, market.column[i] = market.column[i], end
    for position in range(count):
        distance[reached[position]] = np.inf


@inline
def _settle_nearest(search: _Search, settled: int, count: int, least_possible: float) -> int:
    """Move the nearest open column to the front of the open ones, and return it."""
    distance, reached = search.distance, search.reached
    best, least = settled, distance[reached[settled]]
    for position in range(settled + 1, count):
        if least <= least_possible:
            break
        if distance[reached[position]] < least:
            best, least = position, distance[reached[position]]
    reached[settled], reached[best] = reached[best], reached[settled]
    return reached[settled]


@inline
def _offer(market: _Market, i: int, j: int) -> float:
    return squared_distance(market.x0, i, market.x1, j) + market.price[j]


@inline
def _set_price(market: _Market, j: int, price: float) -> None:
    sketch = market.sketch
    market.price[j] = price
    value = (price + sketch.column_term[j]) / sketch.gain
    error = sketch.column_error[j] + 4 * ROUNDING * abs(value)
    error += _float64_error(market, abs(price) + abs(sketch.column_term[j]))
    market.floor[j] = min(max(value - error, -1e37), 1e37)


@inline
def _float64_error(market: _Market, size: float) -> float:
    """The rounding of squared distances and prices of this size, in the sketch's terms."""
    return 4 * (market.x0.shape[1] + 4) * _FLOAT64_ROUNDING * size / market.sketch.gain


@inline
def _shortlist(market: _Market, i: int, limit: float) -> int:
    """List every column whose offer to row i may be at most `limit`, and return their count."""
    sketch = market.sketch
    value = (limit - sketch.row_term[i]) / sketch.gain
    error = sketch.row_error[i] + 4 * ROUNDING * abs(value)
    error += _float64_error(market, abs(limit) + sketch.row_term[i])
    ceiling = splat(np.float32(min(max(value + error, -1e36), 1e38)))
    count, width = 0, sketch.cost.shape[1]
    for j in range(0, width, BLOCK):
        found = 0
        for part in range(0, BLOCK, LANES):
            offers = add(load(sketch.cost, i * width + j + part), load(market.floor, j + part))
            found |= at_most(offers, ceiling) << part
        while found:
            market.shortlist[count] = j + first_bit(found)
            count += 1
            found &= found - 1
    return count
