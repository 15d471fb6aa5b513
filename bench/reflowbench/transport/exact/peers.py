"""Exact assignment by SciPy and by POT, for those who want a second opinion."""

import numpy as np

from reflowbench.errors import ConvergenceError
from reflowbench.transport.jit import Array
from reflowbench.transport.memory import require_fit

# POT's tolerances are absolute: it can miss an optimum that is far under the largest cost.
_POT_RESOLVES = 1e-3


def _squared_distances(x0: Array, x1: Array, bytes_per_pair: int) -> Array:
    from scipy.spatial.distance import cdist

    require_fit(len(x0), len(x1), bytes_per_pair=bytes_per_pair)
    return cdist(x0, x1, "sqeuclidean")


def solve_with_scipy(x0: Array, x1: Array) -> Array:
    from scipy.optimize import linear_sum_assignment

    return linear_sum_assignment(_squared_distances(x0, x1, bytes_per_pair=8))[1].astype(np.int64)


def solve_with_pot(x0: Array, x1: Array) -> Array:
    cost = _squared_distances(x0, x1, bytes_per_pair=48)  # the plan and the simplex's arcs too
    while True:
        cost /= cost.max() or 1.0
        columns = _network_simplex(cost)
        total = cost[np.arange(len(cost)), columns].sum()
        if total == 0 or total > _POT_RESOLVES:
            return columns
        # No pair dearer than this whole pairing can be in the best, so the range can be cut.
        np.minimum(cost, 2 * total, out=cost)


def _network_simplex(cost: Array) -> Array:
    import ot

    mass = np.ones(len(cost))
    # The default cap on iterations would return a plan that is not optimal.
    plan, log = ot.emd(mass, mass, cost, numItermax=2**62, log=True)
    if log["result_code"] != 1:
        raise ConvergenceError(f"POT found no optimal plan ({log['warning']}). Try solver='scipy'.")
    return plan.argmax(axis=1).astype(np.int64)
