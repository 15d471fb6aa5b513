"""The default exact solver, from the points to the permutation.

It guesses prices and then makes the pairing exact on a graph. A small problem gets its guess from
an auction on the whole matrix, and a large one from the solution of a sample of its points.
"""

import numpy as np

from reflowbench.transport.exact.dense.auction import FIRST_EPSILON, FREE, auction
from reflowbench.transport.exact.dense.paths import complete
from reflowbench.transport.exact.sketch import Problem, exact_prices, first_prices, pose
from reflowbench.transport.exact.sparse.graph import Graph, Seats, connect, least_offers, seat
from reflowbench.transport.exact.sparse.paths import seat_all
from reflowbench.transport.exact.sparse.pricing import NEAR_TIES, extend
from reflowbench.transport.exact.sparse.rounds import first_edges, make_exact
from reflowbench.transport.jit import Array, kernel
from reflowbench.transport.kernels.duplicates import mean_copies
from reflowbench.transport.kernels.products import BLOCK, aligned_stack, squared_distance
from reflowbench.transport.memory import require_points_fit

_FLOAT32 = np.dtype(np.float32)
_TINY = 12  # points for which a guess costs more than it saves
_STRIP = 32  # rows at a time of a matrix that is not stored
_GROUP = 4  # points for which one stands in the sample
_PROBES = 16
_MANY_COPIES = 64
_ROW_EDGES, _COLUMN_EDGES = 16, 8


def largest_stored(d: int) -> int:
    """The most points whose matrix is kept. Wider points make it dearer to compute again."""
    return min(max(128 * d, 3072), 8192)


def solve_with_auction(x0: Array, x1: Array) -> Array:
    """The optimal permutations (k, n) of float64 stacks (k, n, d)."""
    _, n, d = x0.shape
    if d == 1 or n == 1:  # on a line the optimal pairing keeps the order
        order0, order1 = (x[:, :, 0].argsort(axis=1, kind="stable") for x in (x0, x1))
        return np.take_along_axis(order1, order0.argsort(axis=1), axis=1)
    if n <= _TINY:
        return _solve_tiny(x0, x1)
    if n <= largest_stored(d):
        return _solve_stored(x0, x1, aligned_stack(1, n, n, _FLOAT32)[0])[0]
    require_points_fit(n, d)
    # In sorted points, a row's search for its cheapest columns would find a better one each step.
    rng, columns = np.random.default_rng(0), np.empty(x0.shape[:2], np.int64)
    order0, order1 = rng.permutation(n), rng.permutation(n)
    for column, source, target in zip(columns, x0, x1, strict=True):
        column[order0] = order1[solve_by_levels(source[order0], target[order1])[0]]
    return columns


@kernel
def _solve_tiny(sources: Array, targets: Array) -> Array:
    """The permutations of a stack, by paths alone on the graph of all pairs."""
    k, n, _ = sources.shape
    columns, each, price = np.empty((k, n), np.int64), np.arange(n + 1), np.empty(n)
    graph = Graph(n * each, np.empty(n * n, np.uint32), np.empty(n * n), np.empty(n))
    seats = Seats(each, each, np.empty(n, np.int64), np.empty(n))
    for p in range(k):
        x0, x1 = sources[p], targets[p]
        for j in range(n):
            price[j], seats.holder[j] = 0.0, FREE
            for i in range(n):
                graph.column[i * n + j], graph.cost[i * n + j] = j, squared_distance(x0, i, x1, j)
        seat_all(graph, each[:n], each[:n], seats, price)
        for j in range(n):
            columns[p, seats.holder[j]] = j
    return columns


@kernel
def _solve_stored(sources: Array, targets: Array, cost: Array) -> tuple[Array, Array]:
    """The permutations of a stack and their prices. `cost` is room for one matrix."""
    k, n, _ = sources.shape
    columns, prices, owner = np.empty((k, n), np.int64), np.empty((k, n)), np.empty(n, np.int64)
    for p in range(k):
        problem, column, price = pose(sources[p], targets[p], cost), columns[p], prices[p]
        rough_price, far = first_prices(problem.sketch)
        if mean_copies(problem.duplicates.target) < _MANY_COPIES:
            auction(cost, problem.duplicates, far, rough_price, owner)
            complete(cost, rough_price, owner, column)
            breadth, epsilon = NEAR_TIES, 0.0
        else:  # copies would outbid each other on the matrix, and the graph has them as one column
            for i in range(n):
                column[i] = i
            breadth, epsilon = 2 * _ROW_EDGES, FIRST_EPSILON * problem.sketch.gain
        exact_prices(problem, rough_price, price)
        seats = seat(problem, column)
        graph = first_edges(problem, seats, price, breadth)
        make_exact(problem, graph, seats, price, breadth, epsilon, column)
    return columns, prices


def solve_by_levels(x0: Array, x1: Array) -> tuple[Array, Array]:
    """One problem's permutation, and the prices that prove it optimal."""
    n, d = x0.shape
    if n <= largest_stored(d):
        columns, prices = _solve_stored(x0[None], x1[None], aligned_stack(1, n, n, _FLOAT32)[0])
        return columns[0], prices[0]
    (groups0, rest0), (groups1, rest1) = _neighbours(x0, x1), _neighbours(x1, x0)
    sample0, sample1 = x0[groups0[:, 0]], x1[groups1[:, 0]]
    sample_column, sample_price = solve_by_levels(sample0, sample1)
    column = np.empty(n, np.int64)
    column[groups0], column[rest0] = groups1[sample_column], rest1

    # Each target gets the highest price at which some row would still take it.
    _, offers = _cheapest(_pose(x0, sample1), sample_price, 1)
    suitors, offers = _cheapest(_pose(x1, x0), -offers, _COLUMN_EDGES)
    problem, price = _pose(x0, x1), -offers
    seats = seat(problem, column)
    graph = _first_graph(problem, seats, suitors, price)
    spans = graph.bound - least_offers(graph, price)
    spans = spans[np.isfinite(spans) & (spans > 0)]
    epsilon = float(np.median(spans)) / 2 if len(spans) else 0.0
    make_exact(problem, graph, seats, price, _ROW_EDGES, epsilon, column)
    return column, price[problem.duplicates.target]


def _neighbours(x: Array, other: Array) -> tuple[Array, Array]:
    """x's points in groups whose costs to `other` are alike, and the few that are left over.

    A sample of one point a group has the mass in the right places, which a random one has not.
    """
    from scipy.spatial import KDTree

    probes = np.diff(other[: _PROBES + 1], axis=0)
    order = KDTree(x @ probes.T, leafsize=1).indices
    whole = len(x) // _GROUP * _GROUP
    groups = np.sort(order[:whole].reshape(-1, _GROUP))
    return np.random.default_rng(0).permutation(groups), order[whole:]


def _pose(x0: Array, x1: Array) -> Problem:
    # Rows whose length is a power of two would all fall in the same sets of the cache.
    return pose(x0, x1, aligned_stack(1, _STRIP, len(x1) + BLOCK, _FLOAT32)[0])


def _cheapest(problem: Problem, price: Array, breadth: int) -> tuple[Graph, Array]:
    """Each row's `breadth` cheapest edges, and its least offer."""
    none, held = np.empty(0, np.int64), np.full(len(problem.x0), np.inf)
    graph = extend(problem, connect(problem, none, none, held[:0]), price, held, breadth)[0]
    return graph, least_offers(graph, price)[problem.duplicates.source]


def _first_graph(problem: Problem, seats: Seats, suitors: Graph, price: Array) -> Graph:
    """The pairing in `seats`, each column's best rows, and each row's best columns."""
    n = len(price)
    rows = np.r_[seats.holder, suitors.column[: suitors.start[-1]]]
    columns = np.r_[seats.copy, np.repeat(np.arange(n), np.diff(suitors.start))]
    graph = connect(problem, rows, columns, seats.paid)
    return extend(problem, graph, price, np.full(n, np.inf), _ROW_EDGES)[0]
