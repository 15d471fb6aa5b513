"""The edges that are known exactly, and who sits in which column.

Row i's offer for column j is ‖x0[i] - x1[j]‖² + price[j]. A pairing is optimal if at some prices
every row holds its least offer. Copies of a point share one list of edges, or one price, which is
kept at the first copy.
"""

from typing import NamedTuple

import numpy as np

from reflowbench.transport.exact.dense.auction import FREE
from reflowbench.transport.exact.sketch import Problem
from reflowbench.transport.jit import Array, helper, kernel
from reflowbench.transport.kernels.products import squared_distance


class Graph(NamedTuple):
    start: Array  # row i's edges are start[i] to start[i + 1]
    column: Array
    cost: Array
    bound: Array  # no column off a row's list offers less; stays true since prices never fall


class Seats(NamedTuple):
    """A column has a seat for each of its copies."""

    start: Array  # column j's seats are start[j] to start[j + 1]
    copy: Array  # the target that each seat stands for
    holder: Array  # each seat's row, or FREE
    paid: Array  # by row: the cost of the edge that it holds


@kernel
def connect(problem: Problem, rows: Array, columns: Array, paid: Array) -> Graph:
    """The graph of the edges from rows[e] to columns[e], each listed once.

    The first edges are a pairing, whose costs are `paid`, by row.
    """
    source, target = problem.duplicates
    start, order = _group(source, rows)
    column, cost = np.empty(len(rows), np.uint32), np.empty(len(rows))
    seen, bound = np.empty(len(target), np.int64), np.empty(len(source))
    seen[:], bound[:] = FREE, -np.inf
    count = 0
    for i in range(len(source)):
        first, start[i] = start[i], count
        for place in range(first, start[i + 1]):
            edge = order[place]
            j = target[columns[edge]]
            if seen[j] != i:
                seen[j], column[count] = i, j
                if edge < len(paid):
                    cost[count] = paid[rows[edge]]
                else:
                    cost[count] = squared_distance(problem.x0, i, problem.x1, j)
                count += 1
    start[-1] = count
    return Graph(start, column, cost, bound)


@kernel
def seat(problem: Problem, column: Array) -> Seats:
    """Give row i the seat of target column[i]."""
    n = len(column)
    start, holder = _group(problem.duplicates.target, column)
    copy, paid = np.empty(n, np.int64), np.empty(n)
    for i in range(n):
        copy[i] = column[holder[i]]
        paid[i] = squared_distance(problem.x0, i, problem.x1, column[i])
    return Seats(start, copy, holder, paid)


@kernel
def least_offers(graph: Graph, price: Array) -> Array:
    least = np.empty(len(graph.bound))
    for i in range(len(least)):
        offer = np.inf
        for edge in range(graph.start[i], graph.start[i + 1]):
            offer = min(offer, graph.cost[edge] + price[graph.column[edge]])
        least[i] = offer
    return least


@helper
def _group(first_copy: Array, points: Array) -> tuple[Array, Array]:
    """Sort `points` by their first copies. Returns where each group starts, and the order."""
    start, order = np.zeros(len(first_copy) + 2, np.int64), np.empty(len(points), np.int64)
    for point in points:
        start[first_copy[point] + 2] += 1
    for group in range(2, len(start)):
        start[group] += start[group - 1]
    for place in range(len(points)):
        group = first_copy[points[place]] + 1
        order[start[group]] = place
        start[group] += 1
    return start[:-1], order
