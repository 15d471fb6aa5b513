"""Turn a nearly optimal pairing into the optimal one, in float64 on the original points.

A pairing is optimal if at some prices every row holds its cheapest column. Rows that do not are
freed and placed again by shortest augmenting paths, which from good prices are very short.
"""

from typing import NamedTuple

import numpy as np

from reflowbench.transport.exact.auction import FREE
from reflowbench.transport.exact.shortlists import Duals, offer, raise_price, shortlist, start_duals
from reflowbench.transport.exact.sketch import Sketch
from reflowbench.transport.jit import Array, helper, inline
from reflowbench.transport.kernels.duplicates import Duplicates


class _Search(NamedTuple):
    duplicates: Duplicates
    owner: Array
    column: Array
    lowest: Array  # by first copy: each row's cheapest offer at the start
    distance: Array  # infinite between searches
    parent: Array
    reached: Array  # the settled columns, then the open ones
    scanned: Array  # by first copy: the last search that went through each row


@helper
def make_exact(
    x0: Array,
    x1: Array,
    sketch: Sketch,
    duplicates: Duplicates,
    price: Array,
    owner: Array,
    column: Array,
) -> None:
    """Update a complete pairing, `column` and its inverse `owner`, from any prices."""
    n = len(x0)
    # Copies of one target get one price, or all their owners would want the cheapest copy.
    for j in range(n):
        price[duplicates.target[j]] = min(price[duplicates.target[j]], price[j])
    for j in range(n):
        price[j] = price[duplicates.target[j]]
    reals, integers = np.empty((3, n)), np.zeros((3, n), np.int64)
    reals[:] = np.inf
    search = _Search(
        duplicates, owner, column, reals[0], reals[1], integers[0], integers[1], integers[2]
    )
    _repair(start_duals(x0, x1, sketch, price), search, reals[2])


@inline
def _repair(duals: Duals, search: _Search, slack: Array) -> None:
    column, lowest, (source, target) = search.column, search.lowest, search.duplicates
    for i in range(len(column)):
        held = offer(duals, i, column[i])
        if source[i] == i:
            lowest[i] = held
            for position in shortlist(duals, i, held):
                j = duals.listed[position]
                if target[j] == j != target[column[i]]:
                    lowest[i] = min(lowest[i], offer(duals, i, j))
        slack[i] = held - lowest[source[i]]
        if slack[i] > 0:
            search.owner[column[i]] = FREE
            column[i] = FREE
    searches = 0
    for i in range(len(column)):
        radius = 2 * slack[i] + duals.sketch.gain * duals.sketch.row_error[i]
        while column[i] == FREE:
            searches += 1
            _augment(duals, search, searches, i, radius)
            radius *= 4


@inline
def _augment(duals: Duals, search: _Search, stamp: int, root: int, radius: float) -> None:
    """Place row `root` by the shortest path to a free column, if there is one within `radius`."""
    distance, reached, owner = search.distance, search.reached, search.owner
    source = search.duplicates.source
    i, offset, nearest = root, -search.lowest[source[root]], -np.inf
    settled, count, end = 0, 0, FREE
    while True:
        if search.scanned[source[i]] != stamp:  # a copy of a scanned row leads nowhere new
            search.scanned[source[i]] = stamp
            for position in shortlist(duals, i, radius - offset):
                j = duals.listed[position]
                if distance[j] <= nearest:
                    continue
                length = max(offer(duals, i, j) + offset, nearest)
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
        offset = nearest - offer(duals, i, j)
    if end != FREE:
        for position in range(settled):
            raise_price(duals, reached[position], radius - distance[reached[position]])
    while end != FREE:
        i = search.parent[end]
        owner[end] = i
        end, search.column[i] = search.column[i], end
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
