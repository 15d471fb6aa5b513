"""The transport solvers against POT, SciPy and lapx, cost matrix included on both sides."""

import resource
import sys
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from itertools import product
from multiprocessing import get_context

import lap
import numpy as np
import ot
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits, load_sample_image

from benchmarks.timing import Row, best_time, geometric_mean, race, winner
from reflowbench.transport.assignment import assign
from reflowbench.transport.entropic import sinkhorn
from reflowbench.transport.warmup import warm_up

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


def by_products(x0, x1):
    cost = x0 @ (-2 * x1.T)
    cost += np.einsum("id,id->i", x0, x0)[:, None]
    cost += np.einsum("jd,jd->j", x1, x1)
    return cost


def quicker_cost_function(x0, x1):
    """The peers get whichever way to the cost matrix is faster at this size."""
    functions, sample = (by_products, partial(cdist, metric="sqeuclidean")), (x0[:512], x1[:512])
    return min(functions, key=lambda cost: best_time(partial(cost, *sample), budget=0.02)[0])


def matched(x, dtype):
    """Centred and of unit size, which keeps the best pairing and speeds the peers up."""
    x = x.astype(dtype)
    x -= x.mean(axis=0)
    x /= np.linalg.norm(x) / np.sqrt(len(x))
    return x


# lapx's lapjv and lapjvc are left out: they were slower than lapjvh on every input tried.
SOLVERS = {
    "lapjvh": lambda cost: lap.lapjvh(cost, return_cost=False)[1],
    "ot.emd": lambda cost: ot.emd([], [], cost, numItermax=10**9).argmax(axis=1),
    "SciPy": lambda cost: linear_sum_assignment(cost)[1],
    "lapjvr": lambda cost: lap.lapjvr(cost, return_cost=False)[1],
    "lapjvs": lambda cost: lap.lapjvs(cost, return_cost=False)[1],
}


def exact_peers(x0, x1):
    """Every solver, on matched clouds and on the given ones. lapx also takes float32 costs."""
    cost = quicker_cost_function(x0[0], x1[0])
    forms = {
        ", matched": lambda x, y: cost(matched(x, np.float64), matched(y, np.float64)),
        ", matched, float32": lambda x, y: by_products(*(matched(z, np.float32) for z in (x, y))),
        "": cost,
    }

    def solve_each(solve, matrix):
        return [solve(matrix(*pair)) for pair in zip(x0, x1, strict=True)]

    return {
        name + form: partial(solve_each, solve, matrix)
        for (form, matrix), (name, solve) in product(forms.items(), SOLVERS.items())
        if "float32" not in form or name.startswith("lap")
    }


def assignment_row(data, x0, x1, target, entrants=None):
    """Seconds per problem of a stack, and the peers that came near the fastest, in order.

    A peer counts only if it finds the optimum, and none may find a cheaper pairing than ours.
    """
    k, n, d = x0.shape
    work = f"assign, {data}, B={n}, d={d}" + (f", stack of {k}" if k > 1 else "")

    def total_costs(indices):
        paired = np.take_along_axis(x1, np.asarray(indices)[:, :, None], axis=1)
        return ((x0 - paired) ** 2).sum(axis=(1, 2))

    def optimal(theirs):
        np.testing.assert_array_less(optimum * (1 - 1e-9), total_costs(theirs), work)
        return bool((total_costs(theirs) <= optimum * (1 + 1e-9)).all())

    ours, indices = best_time(partial(assign, x0, x1, stacked=True), 0.25 if n <= 1024 else 1)
    np.testing.assert_array_equal(np.sort(indices), np.tile(np.arange(n), (k, 1)), work)
    optimum, peers = total_costs(indices), exact_peers(x0, x1)
    times = race({name: peers[name] for name in entrants or peers}, optimal) or race(peers, optimal)
    peer, theirs = winner(peers, times)
    return Row(work, peer, ours / k, theirs / k, target), list(times)


def finalists(names):
    """At B = 4096 a peer takes seconds, so only each library's best at 1024 runs there."""
    return [
        name for i, name in enumerate(names) if name[:3] not in {other[:3] for other in names[:i]}
    ]


def assignment():
    warm_up()
    rows = []
    for d, data in product((2, 8, 64, 784), (clustered, gaussian, real)):
        near = None
        for n in BATCHES:
            entrants = finalists(near) if n > 1024 else None
            row, near = assignment_row(data.__name__, *problems(data, 1, n, d), 4, entrants)
            rows.append(row)
            yield row
    yield geometric_mean("assign", "the fastest of all", rows, 20)


def small_and_wide():
    warm_up()
    for n, d in product((4, 16, 64), (2, 64)):
        yield assignment_row("clustered", *problems(clustered, 4096 // n, n, d), 1)[0]
    for n in (64, 256):
        yield assignment_row("real", *problems(real, 1, n, 3072), 1)[0]


def far_outliers(rng, n, d):
    return rng.normal(size=(n, d)) * np.where(rng.random((n, 1)) < 0.02, 1e5, 1)


def tight_clusters(rng, n, d):
    centres = np.random.default_rng(d).normal(size=(5, d))
    return centres[rng.integers(5, size=n)] + 1e-6 * rng.normal(size=(n, d))


def bits(rng, n, d):
    return 1.0 * (rng.random((n, d)) < 0.3)


def resampled(rows, distance, rng, n, d):
    """Rows drawn with replacement from a table that has one far cell."""
    table = rng.normal(size=(rows, d))
    table[0, 0] = distance
    return table[rng.integers(rows, size=n)]


def pixels(rng, n, d):
    return np.round((real(rng, n, d) + 1) * (8 if d == 64 else 127.5))


HARD = {
    "far outliers": (gaussian, far_outliers),
    "far outliers on both sides": (far_outliers, far_outliers),
    "tight clusters": (gaussian, tight_clusters),
    "tight clusters on both sides": (tight_clusters, tight_clusters),
    "ties: bits on both sides": (bits, bits),
    "duplicates, one 1e5 sd out": (gaussian, partial(resampled, 50, 1e5)),
    "integer pixels on both sides": (pixels, pixels),
}


def hard_input():
    warm_up()
    for (name, (source, target)), d in product(HARD.items(), (2, 64)):
        yield assignment_row(name, *problems(target, 1, 1024, d, source), 1 / 1.5)[0]
    table, name = partial(resampled, 200, 40), "duplicates, one 40 sd out"
    near = assignment_row(name, *problems(table, 1, 1024, 8), None)[1]
    yield assignment_row(name, *problems(table, 1, 4096, 8), 1 / 1.5, finalists(near))[0]


def solve_huge(data, d):
    """The seconds of one solve, and the process's peak memory in MiB."""
    x0, x1 = (x[0] for x in problems(data, 1, 65536, d))
    seconds, indices = best_time(partial(assign, x0, x1))
    np.testing.assert_array_equal(np.sort(indices), np.arange(len(x0)))
    # No peer can check the whole, but any part of an optimal pairing is optimal.
    part = cdist(x0[:1024], x1[indices[:1024]], "sqeuclidean")
    np.testing.assert_allclose(part.trace(), part[linear_sum_assignment(part)].sum(), rtol=1e-9)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return seconds, peak / (2**20 if sys.platform == "darwin" else 2**10)


def huge():
    warm_up()
    for data, d in ((clustered, 2), (clustered, 64), (real, 64)):
        with ProcessPoolExecutor(1, get_context("fork")) as pool:
            seconds, memory = pool.submit(solve_huge, data, d).result()
        work = f"assign, {data.__name__}, B=65536, d={d}"
        yield Row(work, "a limit of 2 minutes", seconds, 120, 1)
        yield Row(f"{work}, peak MiB for ms", "a limit of 2 GiB", memory / 1e3, 2048 / 1e3, 1)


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

    def agrees(theirs):
        if not marginal_error(theirs) <= TOLERANCE:
            return False
        costs = (plan * cost).sum(), (theirs * cost).sum()
        np.testing.assert_allclose(*costs, atol=0.02 * spread, err_msg=work)
        return True

    work = f"sinkhorn, {data.__name__}, B={n}, d={d}, epsilon={epsilon}"
    ours, plan = best_time(
        lambda: sinkhorn(x0, x1, epsilon, tolerance=TOLERANCE).plan, 0.25 if n <= 1024 else 1
    )
    np.testing.assert_array_less(marginal_error(plan), TOLERANCE, work)
    for variants in (PLAIN_SINKHORN, STABILISED_SINKHORN):
        peers = {name: partial(pot, *variant) for name, variant in variants.items()}
        if times := race(peers, agrees):
            peer, theirs = winner(peers, times)
            return Row(work, peer, ours, theirs, 5)
    raise AssertionError(f"No variant of POT converged: {work}")


def entropic():
    warm_up()
    rows = []
    for n, (data, d), epsilon in product(BATCHES, ((clustered, 2), (real, 64)), (0.1, 0.02)):
        rows.append(entropic_row(data, n, d, epsilon))
        yield rows[-1]
    yield geometric_mean("sinkhorn", "POT's fastest variant that converges", rows, 15)
