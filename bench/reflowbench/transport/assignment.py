"""Exact minibatch optimal transport: the cheapest one-to-one pairing under squared distance."""

from typing import Literal, get_args

import numpy as np

from reflowbench.errors import unknown
from reflowbench.transport.auction import auction
from reflowbench.transport.clouds import Clouds, Points, like
from reflowbench.transport.duplicates import Twins, first_copies
from reflowbench.transport.exact import make_exact
from reflowbench.transport.jit import Array, inline, kernel
from reflowbench.transport.memory import require_fit
from reflowbench.transport.paths import complete
from reflowbench.transport.peers import solve_with_pot, solve_with_scipy
from reflowbench.transport.products import aligned_stack, squared_distance
from reflowbench.transport.sketch import exact_prices, sketch_problem

Solver = Literal["auction", "scipy", "pot"]

# Prices this many times the cost leave float64 about ten digits to tell pairings apart.
_PRICE_LIMIT = 1e5


def assign(x0: Points, x1: Points, solver: Solver = "auction") -> Points:
    """The permutation of least total squared distance: x0[i] pairs with x1[indices[i]].

    x0 and x1 are numpy arrays or torch tensors of one shape, of any real dtype, on any device.
    Two axes are one batch (n, d). Three axes are always a stack (k, n, d) of separate problems.
    Four or more are one batch of images (n, C, H, W), so give (n, H, W) images a channel axis.

    Returns int64 indices, (n,) or (k, n), of x0's kind and on its device. Every solver is exact;
    where several pairings are equally cheap, they may choose different ones.
    """
    if solver not in get_args(Solver):
        raise unknown("solver", solver, get_args(Solver))
    clouds = Clouds.read(x0, x1)
    n = clouds.equal_count()
    if solver == "auction":
        indices = _by_rank(clouds) if clouds.x0.shape[2] == 1 else _by_auction(clouds, n)
    else:
        solve = solve_with_scipy if solver == "scipy" else solve_with_pot
        indices = np.stack([solve(*pair) for pair in zip(clouds.x0, clouds.x1, strict=True)])
    return like(indices if clouds.stacked else indices[0], x0)


def _by_rank(clouds: Clouds) -> Array:
    """On a line the optimal pairing keeps the order."""
    order0, order1 = (x[:, :, 0].argsort(axis=1, kind="stable") for x in (clouds.x0, clouds.x1))
    return np.take_along_axis(order1, order0.argsort(axis=1), axis=1)


def _by_auction(clouds: Clouds, n: int) -> Array:
    require_fit(n, n)
    float32 = np.dtype(np.float32)
    cost, vectors = aligned_stack(1, n, n, float32)[0], aligned_stack(1, 3, n, float32)[0]
    return _solve_stack(clouds.x0, clouds.x1, cost, vectors)


@kernel
def _solve_stack(sources: Array, targets: Array, cost: Array, vectors: Array) -> Array:
    """Guess prices in float32, then make the pairing exact. `cost` and `vectors` are scratch."""
    k, n, _ = sources.shape
    columns, owner = np.zeros((k, n), np.int64), np.empty(n, np.int64)
    if n == 1:
        return columns
    rough_price, price = vectors[0], np.empty(n)
    for problem in range(k):
        x0, x1, column = sources[problem], targets[problem], columns[problem]
        twins = Twins(first_copies(x0), first_copies(x1))
        sketch = sketch_problem(x0, x1, cost, rough_price)
        auction(cost, twins, rough_price, owner)
        complete(cost, rough_price, owner, column, vectors[1:])
        exact_prices(sketch, rough_price, price)
        make_exact(x0, x1, sketch, twins, price, owner, column)
        if _lost_in_rounding(x0, x1, price, column):
            price[:] = 0.0  # from here no price can grow past the optimal cost
            make_exact(x0, x1, sketch, twins, price, owner, column)
    return columns


@inline
def _lost_in_rounding(x0: Array, x1: Array, price: Array, column: Array) -> bool:
    """Whether the cost is tiny beside the prices, as when x1 is almost a permutation of x0."""
    cost = prices = 0.0
    for value in price:
        prices += abs(value)
    for i in range(len(x0)):
        cost += squared_distance(x0, i, x1, column[i])
        if _PRICE_LIMIT * cost > prices:
            return False
    return cost > 0
