"""Exact assignment by SciPy and by POT, for those who want a second opinion."""

import numpy as np

from reflowbench.errors import ConvergenceError
from reflowbench.transport.jit import Array
from reflowbench.transport.memory import require_fit


def _squared_distances(x0: Array, x1: Array, bytes_per_pair: int) -> Array:
    from scipy.spatial.distance import cdist

    require_fit(len(x0), len(x1), bytes_per_pair=bytes_per_pair)
    return cdist(x0, x1, "sqeuclidean")


def solve_with_scipy(x0: Array, x1: Array) -> Array:
    from scipy.optimize import linear_sum_assignment

    return linear_sum_assignment(_squared_distances(x0, x1, bytes_per_pair=8))[1].astype(np.int64)


def solve_with_pot(x0: Array, x1: Array) -> Array:
    import ot

    cost = _squared_distances(x0, x1, bytes_per_pair=48)  # the plan and the simplex's arcs too
    # POT's tolerances are absolute, and its default cap returns a plan that is not optimal.
    cost /= cost.max() or 1.0
    mass = np.ones(len(x0))
    plan, log = ot.emd(mass, mass, cost, numItermax=2**62, log=True)
    if log["result_code"] != 1:
        raise ConvergenceError(f"POT found no optimal plan ({log['warning']}). Try solver='scipy'.")
    return plan.argmax(axis=1).astype(np.int64)
