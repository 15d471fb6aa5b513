"""The default exact solver, from the points to the permutation."""

import numpy as np

from reflowbench.transport.exact.auction import auction
from reflowbench.transport.exact.paths import complete
from reflowbench.transport.exact.refinement import make_exact
from reflowbench.transport.exact.sketch import exact_prices, sketch_problem
from reflowbench.transport.jit import Array, inline, kernel
from reflowbench.transport.kernels.duplicates import Duplicates, first_copies
from reflowbench.transport.kernels.products import aligned_stack, squared_distance
from reflowbench.transport.memory import require_fit

# Prices this many times the cost leave float64 about ten digits to tell pairings apart.
_PRICE_LIMIT = 1e5


def solve_with_auction(x0: Array, x1: Array) -> Array:
    """The optimal permutations (k, n) of float64 stacks (k, n, d)."""
    _, n, d = x0.shape
    if d == 1:  # on a line the optimal pairing keeps the order
        order0, order1 = (x[:, :, 0].argsort(axis=1, kind="stable") for x in (x0, x1))
        return np.take_along_axis(order1, order0.argsort(axis=1), axis=1)
    require_fit(n, n)
    float32 = np.dtype(np.float32)
    cost, vectors = aligned_stack(1, n, n, float32)[0], aligned_stack(1, 3, n, float32)[0]
    return _solve_stack(x0, x1, cost, vectors)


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
        duplicates = Duplicates(first_copies(x0), first_copies(x1))
        sketch = sketch_problem(x0, x1, cost, rough_price)
        auction(cost, duplicates, sketch.far_columns, rough_price, owner)
        complete(cost, rough_price, owner, column, vectors[1:])
        exact_prices(sketch, rough_price, price)
        make_exact(x0, x1, sketch, duplicates, price, owner, column)
        if _lost_in_rounding(x0, x1, price, column):
            price[:] = 0.0  # from here no price can grow past the optimal cost
            make_exact(x0, x1, sketch, duplicates, price, owner, column)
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
