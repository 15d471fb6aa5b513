"""The auction on a graph, in float64. A column's price is that of its cheapest seat."""

import numpy as np

from reflowbench.transport.exact.dense.auction import EPSILON_RATIO, FREE, OVERPAID_SHARE
from reflowbench.transport.exact.sparse.graph import Graph, Seats
from reflowbench.transport.jit import Array, helper, inline
from reflowbench.transport.kernels.heap import replace_first

_BIDS_PER_ROW = 30  # in one round; ends price wars that ε is too small to end
_LARGEST_BID = 8.0  # in ε: a row's second choice may be missing from its list
_ROUNDS = 24
_LONG_LIST = 64  # from here a branch is guessed well enough to pay


@helper
def auction(
    graph: Graph, source: Array, seats: Seats, price: Array, epsilon: float, least: float
) -> None:
    """Raise `price` and fill most seats anew, as ε falls from `epsilon` to at most `least`."""
    n = len(source)
    queue, bids, overpaid = np.empty(n, np.int64), np.empty(n), np.zeros(n, np.bool_)
    columns = 0
    for j in range(n):
        columns += seats.start[j] < seats.start[j + 1]
    falling = False
    for _ in range(_ROUNDS):
        falling |= _round(graph, source, seats, price, epsilon, queue, bids, overpaid)
        count = 0
        for i in range(n):
            count += overpaid[i]
        if falling and (count <= OVERPAID_SHARE * columns or epsilon <= least):
            return
        # A first ε that is too small to move the prices far enough is raised until it does.
        epsilon *= 1 / EPSILON_RATIO if falling else EPSILON_RATIO


@inline
def _round(
    graph: Graph,
    source: Array,
    seats: Seats,
    price: Array,
    epsilon: float,
    queue: Array,
    bids: Array,
    overpaid: Array,
) -> bool:
    """Free every row, then take bids. Returns whether they seated all but a few."""
    n = len(source)
    for j in range(n):
        for place in range(seats.start[j], seats.start[j + 1]):
            queue[place], seats.holder[place], bids[place] = place, FREE, price[j]
    waiting, count, stragglers = n, 0, 3 + n // 256
    while waiting > stragglers and count < _BIDS_PER_ROW * n:
        evicted = 0
        for position in range(waiting):
            i = queue[position]
            edge, gap = _best_edge(graph, source[i], price)
            j = graph.column[edge]
            first, last = seats.start[j], seats.start[j + 1]
            queue[np.uint64(evicted)] = seats.holder[first]
            evicted += seats.holder[first] != FREE
            bid = price[j] + min(max(gap, epsilon), _LARGEST_BID * epsilon)
            replace_first(bids[first:], seats.holder[first:], last - first, bid, i)
            price[j], seats.paid[i], overpaid[i] = bids[first], graph.cost[edge], gap < epsilon
        waiting, count = evicted, count + waiting
    return waiting <= stragglers


@inline
def _best_edge(graph: Graph, i: int, price: Array) -> tuple[int, float]:
    """Row i's cheapest edge at these prices, and how much dearer its second choice is."""
    first, last = graph.start[i], graph.start[i + 1]
    best = second = np.inf
    chosen = first
    for edge in range(first, last):
        offer = graph.cost[np.uint64(edge)] + price[graph.column[np.uint64(edge)]]
        if last - first > _LONG_LIST and offer >= second:
            continue
        second = min(second, max(best, offer))
        chosen = edge if offer < best else chosen
        best = min(best, offer)
    return chosen, second - best
