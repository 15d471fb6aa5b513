"""Find the edges that a graph lacks at the present prices, or prove that it lacks none.

Every pair is looked at in float32, a strip of rows at a time. The sketch rules a column out only if
it is too dear by more than all rounding could explain, and the rest are measured in float64.
"""

from typing import NamedTuple

import numpy as np

from reflowbench.transport.exact.dense.auction import FREE
from reflowbench.transport.exact.sketch import ROUNDING, Problem, float64_error
from reflowbench.transport.exact.sparse.graph import Graph
from reflowbench.transport.jit import Array, helper, inline, kernel
from reflowbench.transport.kernels.heap import push, replace_first
from reflowbench.transport.kernels.products import BLOCK, aligned, multiply_packed, squared_distance
from reflowbench.transport.kernels.simd import LANES, add, at_most, first_bit, load, splat

NEAR_TIES = 0
"""As a breadth: list every column that is within rounding of the one that a row holds."""


class _Scan(NamedTuple):
    price: Array
    floor: Array  # float32: the prices in the sketch's terms, less all error of the column's making
    seen: Array  # by column: the last row that had it listed already
    cost: Array  # by column: its exact cost to the present row
    keys: Array  # a heap of the row's least offers, negated
    columns: Array  # their columns, or FREE for those that are listed already


@kernel
def extend(
    problem: Problem, graph: Graph, price: Array, held: Array, breadth: int
) -> tuple[Graph, bool]:
    """List the `breadth` cheapest columns of each row that may have an offer under `held`.

    Returns the larger graph, and whether any new edge is such an offer.
    """
    sketch, source, n, m = problem.sketch, problem.duplicates.source, len(held), len(price)
    integers, doubtful = np.zeros((2, n), np.int64), 0
    rows, copies = integers[0], integers[1]
    for i in range(n):
        copies[source[i]] += 1
        if source[i] == i and held[i] > graph.bound[i]:
            rows[doubtful] = i
            doubtful += 1
    if not doubtful:
        return graph, False
    scan = _start_scan(problem, price)
    start, column, cost = np.zeros(n + 1, np.int64), graph.column[:0], graph.cost[:0]
    stored, strip = len(sketch.cost) >= n, len(sketch.cost)
    done, count, cheaper = 0, 0, False
    for i in range(n):
        first, last, found = graph.start[i], graph.start[i + 1], 0
        if done < doubtful and rows[done] == i:
            if not stored and done % strip == 0:
                _fill_strip(problem, rows[done : min(done + strip, doubtful)])
            limit, most = np.inf, breadth + copies[i] - 1
            if breadth == NEAR_TIES:
                limit, most = held[i] + sketch.gain * (2 * sketch.row_error[i] + 64 * ROUNDING), m
            line = i if stored else done % strip
            found, graph.bound[i] = _cheapest(problem, graph, scan, i, line, limit, most)
            done += 1
        needed = count + found + graph.start[n] - first
        if needed > len(cost):
            column, cost = _grown(column, count, 2 * needed), _grown(cost, count, 2 * needed)
        for edge in range(first, last):
            column[count], cost[count] = graph.column[edge], graph.cost[edge]
            count += 1
        for place in range(found):
            j = scan.columns[place]
            if j != FREE:
                column[count], cost[count] = j, scan.cost[j]
                cheaper |= -scan.keys[place] < held[i]
                count += 1
        start[i + 1] = count
    return Graph(start, column, cost, graph.bound), cheaper


@helper
def _start_scan(problem: Problem, price: Array) -> _Scan:
    sketch, m = problem.sketch, len(price)
    floor = aligned(sketch.cost.shape[1], sketch.cost)
    floor[:] = np.inf
    reals, integers = np.empty((2, m)), np.empty((2, m), np.int64)
    for j in range(m):
        integers[0, j] = FREE
        if problem.duplicates.target[j] == j:
            value = (price[j] + sketch.column_term[j]) / sketch.gain
            error = sketch.column_error[j] + 4 * ROUNDING * abs(value)
            error += float64_error(
                problem.x0.shape[1], sketch.gain, abs(price[j]) + abs(sketch.column_term[j])
            )
            floor[j] = min(max(value - error, -1e37), 1e37)
    return _Scan(price, floor, integers[0], reals[0], reals[1], integers[1])


@helper
def _fill_strip(problem: Problem, rows: Array) -> None:
    sketch = problem.sketch
    points = np.zeros((len(sketch.cost), sketch.rows.shape[1]), np.float32)
    for line in range(len(rows)):
        for axis in range(points.shape[1]):
            points[line, axis] = sketch.rows[rows[line], axis]
    multiply_packed(points, sketch.panels, sketch.cost)


@helper
def _grown(array: Array, used: int, size: int) -> Array:
    larger = np.empty(size, array.dtype)
    for place in range(used):
        larger[place] = array[place]
    return larger


@inline
def _cheapest(
    problem: Problem, graph: Graph, scan: _Scan, i: int, line: int, limit: float, most: int
) -> tuple[int, float]:
    """Put row i's `most` least offers under `limit` in the heap: how many, and the new limit."""
    rough, size = problem.sketch.cost, 0
    for edge in range(graph.start[i], graph.start[i + 1]):
        j = graph.column[edge]
        scan.seen[j] = i
        size, limit = _keep(scan, size, most, graph.cost[edge] + scan.price[j], FREE, limit)
    width, ceiling = rough.shape[1], _ceiling(problem, i, limit)
    for block in range(0, width, BLOCK):
        found = 0
        for part in range(0, BLOCK, LANES):
            offers = add(load(rough, line * width + block + part), load(scan.floor, block + part))
            found |= at_most(offers, splat(ceiling)) << part
        while found:
            j = block + first_bit(found)
            found &= found - 1
            if scan.seen[j] != i and rough[line, j] + scan.floor[j] <= ceiling:
                scan.cost[j] = squared_distance(problem.x0, i, problem.x1, j)
                size, limit = _keep(scan, size, most, scan.cost[j] + scan.price[j], j, limit)
                ceiling = _ceiling(problem, i, limit)
    return size, limit


@inline
def _keep(
    scan: _Scan, size: int, most: int, offer: float, j: int, limit: float
) -> tuple[int, float]:
    if offer >= limit:
        return size, limit
    if size < most:
        push(scan.keys, scan.columns, size, -offer, j)
        size += 1
    else:
        replace_first(scan.keys, scan.columns, size, -offer, j)
    return size, -scan.keys[0] if size == most else limit


@inline
def _ceiling(problem: Problem, i: int, limit: float) -> np.float32:
    """The most that an offer to row i of `limit` can come to in the sketch."""
    sketch = problem.sketch
    if limit == np.inf:
        return np.float32(1e38)
    value = (limit - sketch.row_term[i]) / sketch.gain
    error = sketch.row_error[i] + 4 * ROUNDING * abs(value)
    error += float64_error(problem.x0.shape[1], sketch.gain, abs(limit) + sketch.row_term[i])
    return np.float32(min(max(value + error, -1e36), 1e38))
