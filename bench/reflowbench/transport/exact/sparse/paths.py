"""Shortest augmenting paths on a graph, in float64: the step that makes a pairing exact."""

from typing import NamedTuple

import numpy as np

from reflowbench.transport.exact.dense.auction import FREE
from reflowbench.transport.exact.sparse.graph import Graph, Seats
from reflowbench.transport.jit import Array, helper, inline
from reflowbench.transport.kernels.heap import push, replace_first


class _Search(NamedTuple):
    place: Array  # each row's seat, or FREE
    vacant: Array  # by column: its free seats
    parent: Array  # by column: the row from which it was reached
    reached: Array
    scanned: Array  # by row: the root of the last search that went through its list
    distance: Array  # by column; infinite between searches
    parent_cost: Array
    keys: Array  # a heap of the open columns, by distance
    columns: Array


@helper
def seat_all(graph: Graph, source: Array, target: Array, seats: Seats, price: Array) -> None:
    """Seat every row, given that those with a seat hold their least offer."""
    n, edges = len(source), graph.start[-1]
    integers, reals = np.zeros((5, n + 1), np.int64), np.empty((2, n))
    place, vacant, parent, reached = integers[0], integers[1], integers[2], integers[3]
    heap = np.empty(edges), np.empty(edges, np.int64)
    search = _Search(place, vacant, parent, reached, integers[4], reals[0], reals[1], *heap)
    place[:], search.scanned[:], search.distance[:] = FREE, FREE, np.inf
    for index in range(n):
        if seats.holder[index] == FREE:
            vacant[target[seats.copy[index]]] += 1
        else:
            place[seats.holder[index]] = index
    for root in range(n):
        if place[root] == FREE:
            end = _raise_prices(graph, source, seats, price, search, root)
            _shift_seats(target, seats, search, end)


@inline
def _raise_prices(
    graph: Graph, source: Array, seats: Seats, price: Array, search: _Search, root: int
) -> int:
    """Find the nearest column with a free seat, and raise the prices of all that are nearer."""
    distance, keys, columns = search.distance, search.keys, search.columns
    i, offset, nearest, radius = root, 0.0, -np.inf, np.inf
    end, size, count, index, last, held = FREE, 0, 0, 0, 0, 0
    while True:
        if search.scanned[source[i]] != root:  # a copy of a scanned row leads nowhere new
            search.scanned[source[i]] = root
            first, stop = graph.start[source[i]], graph.start[source[i] + 1]
            for edge in range(np.uint64(first), np.uint64(stop)):
                j = graph.column[edge]
                length = max(graph.cost[edge] + price[j] + offset, nearest)
                if length < min(distance[j], radius):
                    search.reached[count] = j
                    count += distance[j] == np.inf
                    distance[j] = length
                    search.parent[j], search.parent_cost[j] = i, graph.cost[edge]
                    if search.vacant[j]:
                        end, radius = j, length
                    else:
                        push(keys, columns, size, length, j)
                        size += 1
        while index == last and size and keys[0] < radius:
            nearest, held = keys[0], columns[0]
            size -= 1
            replace_first(keys, columns, size, keys[size], columns[size])
            if nearest == distance[held]:
                index, last = seats.start[held], seats.start[held + 1]
        if index == last or nearest >= radius:
            break
        i = seats.holder[index]
        offset = nearest - (seats.paid[i] + price[held])
        index += 1
    for j in search.reached[:count]:
        price[j] += max(radius - distance[j], 0.0)
        distance[j] = np.inf
    return end


@inline
def _shift_seats(target: Array, seats: Seats, search: _Search, j: int) -> None:
    """Move each row on the path that ends at column j one column along."""
    search.vacant[j] -= 1
    index = seats.start[j]
    while seats.holder[index] != FREE:
        index += 1
    while index != FREE:
        j = target[seats.copy[index]]
        i = search.parent[j]
        seats.holder[index], seats.paid[i] = i, search.parent_cost[j]
        index, search.place[i] = search.place[i], index
