"""Find the best pairing on a graph, add the edges that would better it, and repeat until none."""

import numpy as np

from reflowbench.transport.exact.dense.auction import FREE
from reflowbench.transport.exact.sketch import Problem
from reflowbench.transport.exact.sparse.auction import auction
from reflowbench.transport.exact.sparse.graph import Graph, Seats, connect, least_offers
from reflowbench.transport.exact.sparse.paths import seat_all
from reflowbench.transport.exact.sparse.pricing import extend
from reflowbench.transport.jit import Array, helper, inline, kernel

_TIE = 2.0**-49  # offers that differ by this share of their terms differ by rounding
_UNHAPPY_SHARE = 0.1  # up to here, paths alone place the rows faster than an auction
_FEW_EDGES = 64  # and so they do on a graph this small
# Prices this many times the cost leave float64 about ten digits to tell pairings apart.
_PRICE_LIMIT = 1e5


@kernel
def make_exact(
    problem: Problem,
    graph: Graph,
    seats: Seats,
    price: Array,
    breadth: int,
    epsilon: float,
    column: Array,
) -> None:
    """Put the optimal pairing in `column`, and leave prices that prove it so.

    The graph must include the pairing in `seats`. A positive `epsilon` is the first auction's.
    """
    source, target = problem.duplicates
    restarted_at, first_prices = np.inf, _totals(target, seats, price)[1]
    while True:
        unhappy, slack, tie = _unseat(graph, source, target, seats, price)
        if unhappy > 8 + _UNHAPPY_SHARE * len(price) and graph.start[-1] > _FEW_EDGES:
            auction(graph, source, seats, price, epsilon or slack, tie / 4)
            _unseat(graph, source, target, seats, price)
        if unhappy:
            seat_all(graph, source, target, seats, price)
        epsilon = 0.0
        graph, cheaper = extend(problem, graph, price, _held_offers(problem, seats, price), breadth)
        if cheaper:
            continue
        # Where x1 is almost a permutation of x0, the cost can be lost in the prices' rounding.
        # Prices that start again from 0 stay near the cost that the pairing then had.
        cost, prices = _totals(target, seats, price)
        if not (0 < _PRICE_LIMIT * cost < max(first_prices, prices) and cost < restarted_at / 2):
            break
        price[:], first_prices, restarted_at = 0.0, 0.0, cost
        graph = connect(problem, seats.holder, seats.copy, seats.paid)
    for index in range(len(column)):
        column[seats.holder[index]] = seats.copy[index]


@helper
def first_edges(problem: Problem, seats: Seats, price: Array, breadth: int) -> Graph:
    """The pairing in `seats`, and the edges that are cheaper."""
    graph, held = (
        connect(problem, seats.holder, seats.copy, seats.paid),
        _held_offers(problem, seats, price),
    )
    return extend(problem, graph, price, held, breadth)[0]


@helper
def _held_offers(problem: Problem, seats: Seats, price: Array) -> Array:
    """For the first copy of each row, the offer that would surely tempt one of its copies."""
    source, target = problem.duplicates
    held = np.empty(len(price))
    held[:] = -np.inf
    for index in range(len(price)):
        i, charge = seats.holder[index], price[target[seats.copy[index]]]
        offer = seats.paid[i] + charge - _tie(seats.paid[i], charge)
        held[source[i]] = max(held[source[i]], offer)
    return held


@inline
def _totals(target: Array, seats: Seats, price: Array) -> tuple[float, float]:
    """The pairing's cost, and the sum of the prices' sizes."""
    cost = prices = 0.0
    for j in range(len(price)):
        cost += seats.paid[j]
        prices += abs(price[target[j]])
    return cost, prices


@helper
def _unseat(
    graph: Graph, source: Array, target: Array, seats: Seats, price: Array
) -> tuple[int, float, float]:
    """Free the rows that have a better offer than they hold.

    Returns their number, and the geometric means of what they overpay and of its rounding.
    """
    least = least_offers(graph, price)
    count, slacks, ties = 0, 0, 0
    for index in range(len(price)):
        i, charge = seats.holder[index], price[target[seats.copy[index]]]
        if i != FREE:
            slack = seats.paid[i] + charge - least[source[i]]
            tie = _tie(seats.paid[i], charge)
            if slack > tie:
                seats.holder[index] = FREE
                count, slacks, ties = count + 1, slacks + _exponent(slack), ties + _exponent(tie)
    return count, 2.0 ** (slacks / max(count, 1)), 2.0 ** (ties / max(count, 1))


@inline
def _tie(cost: float, price: float) -> float:
    return _TIE * (cost + abs(price))


@inline
def _exponent(value: float) -> int:
    return int(np.float64(value).view(np.int64) >> 52) - 1023
