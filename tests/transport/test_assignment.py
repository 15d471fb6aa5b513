import time
import timeit
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from reflowbench.errors import InputError
from reflowbench.transport.assignment import assign
from reflowbench.transport.exact import solver as default_solver

SOLVERS = ["auction", "scipy", "pot"]


def scipy_indices(x0, x1):
    return linear_sum_assignment(cdist(x0, x1, "sqeuclidean"))[1]


def assert_optimal(x0, x1, indices):
    assert sorted(indices) == list(range(len(x0)))
    best = ((x0 - x1[scipy_indices(x0, x1)]) ** 2).sum()
    assert ((x0 - x1[indices]) ** 2).sum() == pytest.approx(best, rel=1e-9, abs=0)


def with_outliers(rng, x, size):
    far = rng.random((len(x), 1)) < 0.05
    return np.where(far, size * x, x)


def repeats(rng, x, distinct):
    return x[rng.integers(min(distinct, len(x)), size=len(x))]


def nearly_shuffled(rng, x, noise):
    return x + noise * rng.normal(size=x.shape), rng.permutation(
        x + noise * rng.normal(size=x.shape)
    )


def on_axis(x, axis):
    return x * (np.arange(x.shape[1]) == axis)


# Each turns two Gaussian clouds into a hard case.
CASES = {
    "gaussian": lambda rng, x, y: (x, y),
    "lattice": lambda rng, x, y: (x.round(), y.round()),
    "repeated sources": lambda rng, x, y: (repeats(rng, x, 5), y),
    "repeated targets": lambda rng, x, y: (x, repeats(rng, y, 5)),
    "both repeated": lambda rng, x, y: (repeats(rng, x, 9), repeats(rng, y, 7)),
    "one source": lambda rng, x, y: (repeats(rng, x, 1), y),
    "one point": lambda rng, x, y: (0 * x + 0.1, 0 * y + 0.1),
    "orthogonal": lambda rng, x, y: (on_axis(x, 0), on_axis(y, 1)),
    "outliers": lambda rng, x, y: (with_outliers(rng, x, 1e6), with_outliers(rng, y, 1e9)),
    "a repeated far value": lambda rng, x, y: (x, repeats(rng, np.r_[y[:1] + 1e5, y[1:]], 20)),
    "mostly zeros": lambda rng, x, y: (x, y * (rng.random((len(y), 1)) < 0.08)),
    "bits": lambda rng, x, y: (1.0 * (x > 0), 1.0 * (y > 0.5)),
    "beyond float32": lambda rng, x, y: (with_outliers(rng, x, 1e45), y),
    "shared outlier": lambda rng, x, y: (np.r_[x[1:], 1e12 * x[:1]], np.r_[1e12 * x[:1], y[1:]]),
    "heavy tails": lambda rng, x, y: (x**7, y / rng.normal(size=y.shape)),
    "common offset": lambda rng, x, y: (x + 1e12, y + 1e12),
    "far apart": lambda rng, x, y: (x, y + 1e9),
    "tiny": lambda rng, x, y: (1e-30 * x, 1e-30 * y),
    "unlike scales": lambda rng, x, y: (1e-12 * x, 1e3 * y),
    "tight clusters": lambda rng, x, y: (
        repeats(rng, x, 4) + 1e-5 * y,
        repeats(rng, x, 4) + 1e-5 * x,
    ),
    "a permutation": lambda rng, x, y: nearly_shuffled(rng, repeats(rng, x, 50), 0),
    "nearly a permutation": lambda rng, x, y: nearly_shuffled(rng, x, 1e-9),
    "the same, with repeats": lambda rng, x, y: nearly_shuffled(rng, repeats(rng, x, 20), 1e-12),
}


@pytest.mark.parametrize("case", CASES)
def test_cost_equals_scipys(case, rng):
    for n in (1, 2, 3, 7, 12, 13, 32, 33, 64, 65, 257):
        for d in (1, 2, 3, 17, 300):
            x0, x1 = CASES[case](rng, *rng.normal(size=(2, n, d)))
            assert_optimal(x0, x1, assign(x0, x1))


@pytest.mark.parametrize("case", CASES)
def test_cost_equals_scipys_without_a_stored_matrix(case, rng, monkeypatch):
    monkeypatch.setattr(default_solver, "largest_stored", lambda d: 20)
    for n in (21, 32, 33, 100, 431):
        for d in (2, 3, 17, 300):
            x0, x1 = CASES[case](rng, *rng.normal(size=(2, n, d)))
            assert_optimal(x0, x1, assign(x0, x1))


@pytest.mark.parametrize("case", ["heavy tails", "outliers", "the same, with repeats"])
def test_an_outlier_that_moves_only_one_clouds_centre(case, rng, monkeypatch):
    monkeypatch.setattr(default_solver, "largest_stored", lambda d: 20)
    for n in rng.integers(13, 32, size=1000):
        x0, x1 = CASES["shared outlier"](rng, *CASES[case](rng, *rng.normal(size=(2, n, 2))))
        assert_optimal(x0, x1, assign(x0, x1))


@pytest.mark.parametrize("d", [2, 16])
def test_a_large_batch_recovers_the_gradient_of_a_convex_function(d, rng):
    x0, order = rng.normal(size=(20_001, d)), rng.permutation(20_001)
    mixing = rng.normal(size=(d, d))
    x1 = (np.tanh(x0 @ mixing) @ mixing.T + 0.1 * x0)[order]
    np.testing.assert_array_equal(order[assign(x0, x1)], np.arange(len(x0)))


@pytest.mark.parametrize("case", ["gaussian", "repeated targets", "lattice", "tight clusters"])
def test_a_large_batch_has_prices_that_prove_it_optimal(case, rng):
    x0, x1 = CASES[case](rng, *rng.normal(size=(2, 7001, 3)))
    column, price = default_solver.solve_by_levels(x0, x1)
    assert sorted(column) == list(range(len(x0)))
    least = [(cdist(x, x1, "sqeuclidean") + price).min(axis=1) for x in np.array_split(x0, 50)]
    lower_bound = np.concatenate(least).sum() - price.sum()
    assert ((x0 - x1[column]) ** 2).sum() == pytest.approx(lower_bound, rel=1e-9, abs=0)


@pytest.mark.parametrize("case", CASES)
def test_pot_is_made_exact_too(case, rng):
    x0, x1 = CASES[case](rng, *rng.normal(size=(2, 100, 2)))
    assert_optimal(x0, x1, assign(x0, x1, "pot"))


@pytest.mark.parametrize(("rows", "distance"), [(30, 40), (30, 1e5), (1500, 1e5)])
def test_a_far_value_is_exact_and_costs_little_time(rows, distance, rng):
    x0, table = rng.normal(size=(1500, 4)), rng.normal(size=(rows, 4))
    picks = np.arange(1500) % rows
    clean = table[picks]
    table[0, 0] = distance

    def seconds(x1):
        return min(timeit.repeat(lambda: assign(x0, x1), timer=time.process_time, number=1))

    assert seconds(table[picks]) < 5 * seconds(clean)
    assert_optimal(x0, table[picks], assign(x0, table[picks]))


def test_a_large_clustered_batch(rng, clusters):
    x0, x1 = clusters(1200), clusters(1200, sd=0.1)
    assert_optimal(x0, x1, assign(x0, x1))


@pytest.mark.parametrize("solver", SOLVERS)
def test_indices_are_not_the_inverse_permutation(solver):
    assert assign([[0], [1], [2]], [[2], [0], [1]], solver).tolist() == [1, 2, 0]


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("scale", [1e-200, 1e-10, 1, 1e200])
def test_each_problem_of_a_stack_is_solved_alone(solver, scale, rng):
    x0, x1 = rng.normal(size=(2, 5, 6, 3))
    expected = [scipy_indices(*pair) for pair in zip(x0, x1, strict=True)]
    np.testing.assert_array_equal(assign(scale * x0, scale * x1, solver, stacked=True), expected)


@pytest.mark.parametrize(("scale", "shift"), [(1, 1e4), (1e4, 0), (1e-4, 0)])
@pytest.mark.parametrize("side", [0, 1])
def test_float32_gives_the_pairing_of_float64(side, scale, shift, rng):
    clouds = rng.normal(size=(2, 200, 2)).astype(np.float32)
    clouds[side] = clouds[side] * scale + shift
    np.testing.assert_array_equal(assign(*clouds), scipy_indices(*clouds.astype(np.float64)))


def test_one_dimension_is_sorting(rng):
    batch = 16
    x0, x1 = rng.random((2, 4000, batch, 1))
    paired = np.take_along_axis(x1, assign(x0, x1, stacked=True)[:, :, None], axis=1)
    np.testing.assert_array_equal(paired.argsort(axis=1), x0.argsort(axis=1))
    assert ((paired - x0) ** 2).mean() == pytest.approx(1 / (3 * (batch + 1)), rel=0.05)


def test_no_swap_lowers_the_cost(rng, clusters):
    assert assign([[0], [3]], [[4], [1]]).tolist() == [1, 0]
    x0, x1 = rng.normal(size=(2000, 2)), clusters(2000)
    x1 = x1[assign(x0, x1)]
    products = x0 @ x1.T
    own = products.diagonal()
    assert (own[:, None] + own - products - products.T).min() >= -1e-12


def test_threads_do_not_disturb_each_other(rng):
    x0, x1 = rng.normal(size=(2, 16, 200, 2))
    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_array_equal(list(pool.map(assign, x0, x1)), assign(x0, x1, stacked=True))


def test_an_unknown_solver_lists_the_known():
    with pytest.raises(InputError, match="auction, pot, scipy"):
        assign(np.eye(2), np.eye(2), "skipy")


def test_unequal_counts_are_refused():
    with pytest.raises(InputError, match="3 points and x1 has 4"):
        assign(np.zeros((3, 2)), np.zeros((4, 2)))
