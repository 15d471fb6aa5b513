"""The transport solvers against POT and SciPy, cost matrix included on both sides."""

import warnings
from functools import cache, partial
from itertools import product

import numpy as np
import ot
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits, load_sample_image

from reflowbench.transport.assignment import assign
from reflowbench.transport.entropic import sinkhorn
from reflowbench.transport.warmup import warm_up
from tests.perf.timing import Row, best_time, fastest, geometric_mean

BATCHES = (256, 1024, 4096)
TOLERANCE = 1e-3


def gaussian(rng, n, d):
    return rng.normal(size=(n, d))


def clustered(rng, n, d):
    """Eight clusters of unit variance: on a circle of radius 5, or scattered as widely."""
    angles = np.arange(8) * np.pi / 4
    circle = 5 * np.c_[np.cos(angles), np.sin(angles)]
    centres = circle if d == 2 else 5 / np.sqrt(2) * np.random.default_rng(d).normal(size=(8, d))
    return centres[rng.integers(8, size=n)] + rng.normal(size=(n, d))


@cache
def real_points(d):
    """Digits, or every patch of a photograph, from -1 to 1."""
    if d == 64:
        return load_digits().data[:, None] / 8 - 1
    photograph = load_sample_image("china.jpg") / 127.5 - 1
    window = {2: (1, 2, 1), 8: (2, 4, 1), 784: (28, 28, 1), 3072: (32, 32, 3)}[d]
    return np.lib.stride_tricks.sliding_window_view(photograph, window)[:, :, 0]


def real(rng, n, d):
    points = real_points(d)
    rows, columns = (rng.integers(count, size=n) for count in points.shape[:2])
    return points[rows, columns].reshape(n, d)


def problems(target, k, n, d, source=gaussian):
    """Two stacks (k, n, d)."""
    rng = np.random.default_rng([k, n, d])
    return [np.stack([draw(rng, n, d) for _ in range(k)]) for draw in (source, target)]


def quicker_cost_function(x0, x1):
    """The peers get whichever way to the cost matrix is faster at this size."""
    functions = ot.dist, partial(cdist, metric="sqeuclidean")
    return min(functions, key=lambda cost: best_time(partial(cost, x0, x1), budget=0.05)[0])


def by_pot(cost):
    plan, log = ot.emd([], [], cost, numItermax=10**9, log=True)
    if log["result_code"] != 1:
        raise AssertionError(log["warning"])
    return plan.argmax(axis=1)


def by_scipy(cost):
    return linear_sum_assignment(cost)[1]


EXACT_PEERS = {"ot.emd": by_pot, "SciPy": by_scipy}


def assignment_row(data, x0, x1, target, peers=EXACT_PEERS):
    """Seconds per problem of a stack."""
    k, n, d = x0.shape
    cost = quicker_cost_function(x0[0], x1[0])

    def solve_each(solve):
        return [solve(cost(*pair)) for pair in zip(x0, x1, strict=True)]

    def total_costs(indices):
        paired = np.take_along_axis(x1, np.asarray(indices)[:, :, None], axis=1)
        return ((x0 - paired) ** 2).sum(axis=(1, 2))

    ours, indices = best_time(partial(assign, x0, x1, stacked=True))
    runs = {name: partial(solve_each, solve) for name, solve in peers.items()}
    peer, theirs, optimum = fastest(runs, total_costs)
    work = f"assign, {data}, B={n}, d={d}" + (f", stack of {k}" if k > 1 else "")
    np.testing.assert_array_equal(np.sort(indices), np.tile(np.arange(n), (k, 1)), work)
    np.testing.assert_allclose(total_costs(indices), optimum, rtol=1e-9, err_msg=work)
    return Row(work, peer, ours / k, theirs / k, target)


def assignment():
    warm_up()
    yield assignment_row("clustered", *problems(clustered, 64, 256, 2), None)
    yield assignment_row("clustered", *problems(clustered, 2, 1024, 2), 8, {"ot.emd": by_pot})
    for n in (512, 1024):
        yield assignment_row("same law", *problems(clustered, 4, n, 2, source=clustered), None)
    rows = []
    for n, d, data in product(BATCHES, (2, 8, 64), (clustered, gaussian, real)):
        rows.append(assignment_row(data.__name__, *problems(data, 1, n, d), 5))
        yield rows[-1]
    yield geometric_mean("assign", "the faster of ot.emd and SciPy", rows, 15)
    yield from far_values()


def small_and_wide():
    warm_up()
    for n, d in product((4, 16, 64), (2, 64)):
        yield assignment_row("clustered", *problems(clustered, 4096 // n, n, d), 1)
    for n, d in product((64, 256, 1024), (784, 3072)):
        yield assignment_row("real", *problems(real, 1, n, d), 1)


def with_a_far_value(distance, rng, n, d):
    """Rows drawn with replacement from a short table that has one far cell."""
    table = rng.normal(size=(50, d))
    table[0, 0] = distance
    return table[rng.integers(50, size=n)]


def far_values():
    for distance, d in product((40, 1e5), (2, 8)):
        clouds = problems(partial(with_a_far_value, distance), 1, 1024, d)
        yield assignment_row(f"one value {distance:g} sd out", *clouds, 1)


PLAIN_SINKHORN = {
    "POT sinkhorn, shifted costs": ("sinkhorn", np.float64, True),
    "POT sinkhorn": ("sinkhorn", np.float64, False),
    "POT sinkhorn, float32": ("sinkhorn", np.float32, False),
    "POT sinkhorn, shifted costs, float32": ("sinkhorn", np.float32, True),
}
# These take the same iterations with more work in each, so they matter only if the others fail.
STABILISED_SINKHORN = {
    "POT sinkhorn_stabilized": ("sinkhorn_stabilized", np.float64, False),
    "POT sinkhorn_log, float32": ("sinkhorn_log", np.float32, False),
}


def marginal_error(plan):
    sums = (plan.sum(axis=axis, dtype=np.float64) for axis in (0, 1))
    return max(np.abs(mass - 1 / len(plan)).sum() for mass in sums)


def plain_iterations(cost, reg):
    """How many of POT's iterations reach the tolerance. Its own test is another norm, and late."""
    n = len(cost)
    kernel = np.exp((cost.min(axis=0) - cost) / reg)
    sums = kernel.sum(axis=0) / n
    for count in range(1, 100_000):
        v = 1 / (n * sums)
        sums = (1 / (n * (kernel @ v))) @ kernel
        if np.abs(v * sums - 1 / n).sum() <= 0.999 * TOLERANCE:
            return count
    raise AssertionError("Plain Sinkhorn did not converge.")


def entropic_row(data, n, d, epsilon):
    x0, x1 = (x[0].astype(np.float32) for x in problems(data, 1, n, d))
    cost = cdist(x0, x1, "sqeuclidean")
    spread = float((cost - cost.mean(axis=0) - cost.mean(axis=1, keepdims=True)).std())
    reg = epsilon * spread
    options = {"numItermax": plain_iterations(cost, reg), "stopThr": 0, "warn": False}

    def pot(method, dtype, shifted):
        mass = np.full(n, 1 / n, dtype)
        with warnings.catch_warnings(action="ignore"):
            costs = ot.dist(x0.astype(dtype), x1.astype(dtype))
            if shifted:  # the same plan and iterates, with less underflow
                costs -= costs.min(axis=0)
            return ot.sinkhorn(mass, mass, costs, reg, method, **options)

    def cost_if_converged(plan):
        return (plan * cost).sum() if marginal_error(plan) <= TOLERANCE else None

    def fastest_of(variants):
        runs = {name: partial(pot, *variant) for name, variant in variants.items()}
        return fastest(runs, cost_if_converged)

    ours, plan = best_time(lambda: sinkhorn(x0, x1, epsilon, tolerance=TOLERANCE).plan)
    peer, theirs, expected = fastest_of(PLAIN_SINKHORN) or fastest_of(STABILISED_SINKHORN)
    work = f"sinkhorn, {data.__name__}, B={n}, d={d}, epsilon={epsilon}"
    np.testing.assert_array_less(marginal_error(plan), TOLERANCE, work)
    np.testing.assert_allclose((plan * cost).sum(), expected, atol=0.02 * spread, err_msg=work)
    return Row(work, peer, ours, theirs, None)


def entropic():
    warm_up()
    rows = []
    for n, (data, d), epsilon in product(BATCHES, ((clustered, 2), (real, 64)), (0.1, 0.02)):
        rows.append(entropic_row(data, n, d, epsilon))
        yield rows[-1]
    yield geometric_mean("sinkhorn", "POT's fastest variant that converges", rows, 6)
