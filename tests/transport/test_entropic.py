import dataclasses

import numpy as np
import ot
import pytest
import torch
from scipy.spatial.distance import cdist
from scipy.special import entr

from reflowbench.errors import ConvergenceError, InputError
from reflowbench.transport import entropic

cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.fixture(params=["compiled", "torch", pytest.param("cuda", marks=cuda)])
def sinkhorn(request, monkeypatch):
    """`sinkhorn` for numpy input, by each of its paths."""
    if request.param == "torch":
        monkeypatch.setattr(entropic, "_on_device", lambda x: True)
    device = "cuda" if request.param == "cuda" else "cpu"

    def solve(x0, x1, *args, **options):
        x0, x1 = (torch.tensor(np.asarray(x), device=device) for x in (x0, x1))
        # A tensor made without naming its device lands on "meta", and fails as it would on a GPU.
        with torch.device("meta"), torch.autocast(device):
            return entropic.sinkhorn(x0, x1, *args, **options)

    return solve


def plan_of(coupling):
    return coupling.plan.cpu().numpy()


def spread(cost):
    return (cost - cost.mean(0) - cost.mean(1, keepdims=True)).std()


def assert_true_marginals(coupling, tolerance=1e-3):
    plan = plan_of(coupling).astype(np.float64)
    n, m = plan.shape[-2:]
    np.testing.assert_allclose(plan.sum(-1), 1 / n, rtol=1e-6)
    error = np.abs(plan.sum(-2) - 1 / m).sum(-1)
    np.testing.assert_allclose(coupling.marginal_error, error, atol=2e-6)
    assert np.all(coupling.marginal_error <= tolerance)


def test_two_points_in_closed_form(sinkhorn):
    points = [[0.0], [1.0]]
    plan = plan_of(sinkhorn(points, points, 1, absolute=True))
    np.testing.assert_allclose(plan.diagonal(), 0.5 / (1 + np.exp(-1)), rtol=1e-6)


@pytest.mark.parametrize(("tolerance", "agreement"), [(1e-3, 5e-3), (1e-9, 1e-7)])
@pytest.mark.parametrize("epsilon", [0.1, 1, 10])
def test_weighted_plan_equals_pots(sinkhorn, epsilon, tolerance, agreement, rng):
    x0, x1 = rng.normal(size=(37, 3)), 2 * rng.normal(size=(50, 3)) + 1
    a, b = rng.dirichlet(np.ones(37)), rng.dirichlet(np.ones(50))
    cost = cdist(x0, x1, "sqeuclidean")
    expected = ot.sinkhorn(a, b, cost, 3 * epsilon, method="sinkhorn_log", stopThr=1e-10)
    coupling = sinkhorn(x0, x1, 3 * epsilon, absolute=True, a=7 * a, b=b, tolerance=tolerance)
    assert np.abs(plan_of(coupling) - expected).sum() < agreement


@pytest.mark.parametrize("d", [1, 2, 64, 3072])
@pytest.mark.parametrize("epsilon", [0.001, 0.02, 10])
def test_plan_has_the_gibbs_form_and_its_marginals(sinkhorn, d, epsilon, rng):
    """These two properties define the entropic plan."""
    x0, x1 = rng.normal(size=(60, d)), rng.normal(size=(45, d)) ** 3
    coupling = sinkhorn(x0, x1, epsilon)
    assert_true_marginals(coupling)
    cost, plan = cdist(x0, x1, "sqeuclidean"), plan_of(coupling)
    i, j = np.nonzero(plan > 1e-12)
    potentials = np.log(plan[i, j]) + cost[i, j] / (epsilon * spread(cost))
    design = np.c_[np.eye(60)[i], np.eye(45)[j]]
    assert np.abs(design @ np.linalg.lstsq(design, potentials)[0] - potentials).max() < 5e-3
    uniform = np.full(60, 1 / 60), np.full(45, 1 / 45)
    excess = (plan * cost).sum() - ot.emd2(*uniform, cost)
    assert excess <= epsilon * spread(cost) * np.log(45) + 1e-3 * np.ptp(cost)


def test_a_small_absolute_epsilon_is_not_the_uniform_plan(sinkhorn, rng):
    x0, x1 = rng.normal(size=(2, 64, 64))
    coupling, cost = sinkhorn(x0, x1, 0.05, absolute=True), cdist(x0, x1, "sqeuclidean")
    assert_true_marginals(coupling)
    assert (plan_of(coupling) * cost).sum() == pytest.approx(ot.emd2([], [], cost), rel=1e-3)


def test_gaussians_have_the_known_covariance(sinkhorn):
    s, epsilon = 2, 1
    grid = np.linspace(-6, 6, 201)[:, None]
    density = np.exp(-(grid[:, 0] ** 2) / 2)
    coupling = sinkhorn(
        grid, s * grid, epsilon, absolute=True, a=density, b=density, tolerance=1e-7
    )
    covariance = (plan_of(coupling) * grid * (s * grid.T)).sum()
    assert covariance == pytest.approx(np.sqrt(s**2 + epsilon**2 / 16) - epsilon / 4, rel=1e-5)


@pytest.mark.parametrize(("scale", "shift"), [(1, 1e6), (1e4, 0), (1e-4, 0), (1e100, 0)])
def test_shifts_and_scales_change_nothing(sinkhorn, scale, shift, rng):
    x0, x1 = rng.normal(size=(2, 40, 2))
    moved = plan_of(sinkhorn(x0, scale * x1 + shift))
    assert np.abs(moved - plan_of(sinkhorn(x0, x1))).sum() < 1e-3


def test_a_zero_weight_is_a_missing_point(sinkhorn, rng):
    x0, x1 = rng.normal(size=(2, 20, 2))
    x1[-1] = 50
    a, b = np.arange(20) >= 3, np.arange(20) < 15
    coupling = sinkhorn(x0, x1, a=a, b=b, tolerance=1e-8)
    expected = np.zeros((20, 20))
    expected[3:, :15] = plan_of(sinkhorn(x0[3:], x1[:15], tolerance=1e-8))
    np.testing.assert_allclose(plan_of(coupling), expected, atol=1e-7)
    assert not plan_of(coupling)[expected == 0].any()
    assert coupling.draw(np.full(20, np.nextafter(1, 0))).max() < 15


@pytest.mark.parametrize("n", [1, 5])
def test_equal_costs_give_the_product_plan(sinkhorn, n, rng):
    coupling = sinkhorn(np.full((n, 2), 0.1), rng.normal(size=(7, 2)))
    np.testing.assert_allclose(plan_of(coupling), 1 / (7 * n), rtol=1e-6)
    assert coupling.entropy == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize("epsilon", [0.01, 0.05, 0.5])
@pytest.mark.parametrize("n", [4, 16, 128])
def test_every_clustered_batch_converges(sinkhorn, epsilon, n, clusters):
    k = 1024 // n
    coupling = sinkhorn(clusters(k, n), clusters(k, n, sd=0.1), epsilon, stacked=True)
    assert coupling.iterations.shape == coupling.entropy.shape == (k,)
    assert_true_marginals(coupling)


def test_far_outliers_converge(sinkhorn, rng):
    x0, x1 = rng.normal(size=(2, 100, 2))
    x0[0], x1[0] = (1e3, 0), (-1e3, 1e4)
    assert_true_marginals(sinkhorn(x0, x1, 0.01))


def test_one_far_point_leaves_the_entropy_alone(sinkhorn, rng):
    x0, x1 = rng.normal(size=(2, 256, 2))
    clean = sinkhorn(x0, x1).entropy
    x1[0] = 1000, 0
    assert sinkhorn(x0, x1).entropy == pytest.approx(clean, abs=0.01)


@pytest.mark.parametrize("seed", range(12))
def test_far_values_leave_the_plan_among_the_rest_within_noise(sinkhorn, seed):
    rng = np.random.default_rng(seed)
    n, d = 200, rng.choice([1, 2, 8])
    clean = rng.normal(size=(2, n, d))
    dirty, rows = clean.copy(), rng.choice(n, rng.integers(1, 6), replace=False)
    for row in rows:
        far = rng.choice([99999, -9999, 10 ** rng.uniform(2, 5)])
        dirty[rng.integers(2), row, rng.integers(d)] = far
    coupling, rest = sinkhorn(*dirty, 0.2), np.setdiff1d(np.arange(n), rows)
    assert_true_marginals(coupling)
    plans = [plan_of(c)[np.ix_(rest, rest)] for c in (coupling, sinkhorn(*clean, 0.2))]
    found, expected = (plan / plan.sum() for plan in plans)
    assert entr(found).sum() == pytest.approx(entr(expected).sum(), abs=0.1)
    # The far points take their partners from the rest, which moves the others a little.
    assert np.abs(found - expected).sum() < 0.3


@pytest.mark.parametrize("d", [2, 100])
def test_the_unit_of_epsilon_is_the_deviation_without_far_points(sinkhorn, d, rng):
    x0, x1 = rng.normal(size=(2, 60, d))
    x0[0, 0], x1[:3, 1] = -9999, (1e6, 500, 500)
    unit = spread(cdist(x0[1:], x1[3:], "sqeuclidean"))
    assert entropic.epsilon_unit(x0, x1) == pytest.approx(unit)
    relative, absolute = sinkhorn(x0, x1, 0.3), sinkhorn(x0, x1, 0.3 * unit, absolute=True)
    assert np.abs(plan_of(relative) - plan_of(absolute)).sum() < 3e-3


@pytest.mark.parametrize("kind", ["long tail", "mostly zeros", "two modes"])
def test_clean_data_have_no_far_points(kind, rng):
    x0, x1 = rng.normal(size=(2, 400, 2))
    place = np.arange(400)[:, None]
    x1 = {
        "long tail": np.exp(x1),
        "mostly zeros": x1 * (place < 20),
        "two modes": x1 + 1000 * (place < 80),
    }[kind]
    assert entropic.epsilon_unit(x0, x1) == pytest.approx(spread(cdist(x0, x1, "sqeuclidean")))


@pytest.mark.parametrize("share", [0.05, 0.3, 0.5])
def test_a_far_value_is_found_among_zeros_and_ones(share, rng):
    x0, x1 = rng.normal(size=400), (rng.random(400) < share).astype(float)
    clean = entropic.epsilon_unit(x0, x1[1:])
    x1[0] = 99999
    assert entropic.epsilon_unit(x0, x1) == pytest.approx(clean)


@pytest.mark.parametrize("value", [1e20, 3e38, 1e100])
def test_a_point_too_far_to_resolve_is_an_error(sinkhorn, value, rng):
    x0, x1 = rng.normal(size=(2, 50, 2))
    x1[0, 0] = value
    with pytest.raises(ConvergenceError, match="far from the rest"):
        sinkhorn(x0, x1)


@pytest.mark.parametrize("number", [torch.tensor, np.float32, np.array])
def test_epsilon_is_any_kind_of_number(number, rng):
    x0, x1 = rng.normal(size=(2, 9, 2))
    expected = entropic.sinkhorn(x0, x1, 0.25).plan
    np.testing.assert_array_equal(entropic.sinkhorn(x0, x1, number(0.25)).plan, expected)


def test_entropy_is_renormalised(sinkhorn, rng):
    x0, x1 = rng.normal(size=(2, 50, 20))
    coupling = sinkhorn(x0, x1, 0.3)
    assert coupling.entropy == pytest.approx(
        entr(plan_of(coupling)).sum() / np.log(50) - 1, abs=1e-5
    )
    assert sinkhorn(x0, x0, 0.01).entropy == pytest.approx(0, abs=1e-5)
    assert sinkhorn(x0, x1, 1e4).entropy == pytest.approx(1, abs=1e-5)
    assert sinkhorn(x0[:1], x1[:1]).entropy == 0


def test_draws_follow_the_inverse_cdf(sinkhorn, rng):
    coupling = sinkhorn(rng.normal(size=(3, 50, 2)), rng.normal(size=(3, 70, 2)), 0.2, stacked=True)
    uniform, cdf = rng.random((3, 50)), 50 * plan_of(coupling).cumsum(-1)
    np.testing.assert_array_equal(coupling.draw(uniform).cpu(), (cdf <= uniform[..., None]).sum(-1))


def test_failures_say_why(sinkhorn, rng):
    x0, x1 = rng.normal(size=(2, 50, 2))
    with pytest.raises(ConvergenceError, match="after 2 iterations its marginal error was"):
        sinkhorn(x0, x1, 0.1, max_iterations=2)
    with pytest.raises(ConvergenceError, match="on its way down"):
        sinkhorn(x0, x1, 0.001, max_iterations=2)
    with pytest.raises(ConvergenceError, match="too small"):
        sinkhorn(x0, x1, 1e-20)
    x1[7, 1] = np.inf
    with pytest.raises(InputError, match=r"x1 .* row 7"):
        sinkhorn(x0, x1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"epsilon": 0}, "epsilon must"),
        ({"epsilon": np.nan}, "epsilon must"),
        ({"tolerance": "tight"}, "tolerance must"),
        ({"max_iterations": 0}, "max_iterations must"),
        ({"a": [1, 1]}, "3 points"),
        ({"a": [1, -1, 1]}, "a has a negative.* row 1"),
        ({"b": [0, 0, 0]}, "b is all zeros"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        entropic.sinkhorn(np.eye(3), np.eye(3), **options)


def test_the_result_is_frozen_and_checks_its_draws():
    coupling = entropic.sinkhorn(np.eye(3, dtype=np.float32), np.eye(3))
    assert coupling.plan.dtype == np.float32
    with pytest.raises(dataclasses.FrozenInstanceError):
        coupling.iterations = 0
    for uniform in ([0.5, 0.5], [0.5, 0.5, 1], [0.5, 0.5, np.nan]):
        with pytest.raises(InputError, match="uniform"):
            coupling.draw(uniform)
