"""Ideal fields go through the estimators that measure networks, and meet closed forms."""

import math
from functools import cached_property

import numpy as np
import pytest
import torch
from scipy.linalg import sqrtm

import reflowbench as rb
from reflowbench.core.ode import solve
from reflowbench.core.randomness import stream
from reflowbench.datasets._closed_forms import GaussianPair
from reflowbench.estimators.stratified import stratified_average, stratified_draw
from reflowbench.evaluation.coupling import batch_sweep, line_geometry, marginal_shift
from reflowbench.evaluation.evaluate import evaluate
from reflowbench.evaluation.paths import converge, trace
from reflowbench.evaluation.settings import Evaluation
from reflowbench.evaluation.trial import Trial
from reflowbench.evaluation.yardstick import Yardstick
from reflowbench.plugins.draws import draw_target
from reflowbench.training.cell import Cell
from reflowbench.training.pairs import PairStream
from reflowbench.training.validation import make_scorer


class Line(rb.Dataset):
    """N(0, 1) -> N(0, sd²)"""

    sd: float = 1.0

    @cached_property
    def pair(self):
        one = torch.ones(1, 1, dtype=torch.float64)
        return GaussianPair(one, one * self.sd**2, 0 * one[0])

    def target(self, n, rng):
        return self.sd * torch.randn(n, 1, generator=rng)

    def ideal_field(self):
        return self.pair.field()


@pytest.fixture(scope="module")
def ideal(stage):
    def measure(dataset, method="ideal", nfe=()):
        evaluation = Evaluation(solvers=["euler", "midpoint"], nfe=list(nfe))
        exact, cpu = stage(method, dataset), torch.device("cpu")
        yardstick = Yardstick(dataset, make_scorer(dataset, exact.features, cpu), evaluation, 0)
        pairs = PairStream(exact, 0, Cell(), None, cpu)
        found = evaluate(Trial(exact.flow(Cell(), cpu), yardstick, evaluation, pairs))
        assert found.flags == []
        rows = found.measurements
        return {(r.metric, r.solver, r.nfe) if r.solver else r.metric: r for r in rows}

    return measure


def assert_near(row, truth):
    """Within its own stated error, which is small."""
    assert abs(row.value - truth) < 4 * row.stderr + 1e-3 * truth
    assert row.stderr < 0.03 * truth


@pytest.mark.parametrize("covariance", ["diagonal", "correlated", "rotated"])
@pytest.mark.parametrize("dim", [2, 24])
def test_independent_gaussians(covariance, dim, make, ideal):
    data = make(f"gaussian(dim={dim}, covariance={covariance})")
    a, b, shift = (x.numpy() for x in (data.pair.cov0, data.pair.cov1, data.pair.shift))
    g = np.trace(sqrtm(b @ np.linalg.inv(a)) @ a).real
    rows = ideal(data)
    assert_near(rows["target_variance"], math.pi / 2 * g)
    assert_near(rows["straightness"], (2 - math.pi / 2) * g)
    assert_near(rows["transport_cost"], shift @ shift + np.trace(a + b) - 2 * g)
    assert (rows["map_error"].value < 1e-3) == (covariance != "rotated")


def test_the_rotated_pair_is_where_reflow_stops_short(make, ideal):
    a, (cos, sin) = np.diag([4, 0.25]), (math.cos(math.pi / 3), math.sin(math.pi / 3))
    turn = np.array([[cos, -sin], [sin, cos]])
    b = turn @ a @ turn.T
    rows = ideal(make("gaussian(covariance=rotated)"))
    optimum = np.trace(a + b - 2 * sqrtm(sqrtm(a) @ b @ sqrtm(a)))
    assert rows["w2_squared"].value == pytest.approx(optimum, rel=1e-5)
    assert_near(rows["transport_cost"], np.trace(a + b - 2 * sqrtm(b @ np.linalg.inv(a)) @ a))
    assert rows["transport_cost"].value > 1.3 * optimum


def test_the_entropic_plan_of_two_gaussians(ideal):
    s, epsilon = 2, 1
    c = math.sqrt(s**2 + epsilon**2 / 16) - epsilon / 4
    variance = math.sqrt(s**2 - c**2) * math.acos(c / s)
    rows = ideal(Line(sd=s), "ideal(epsilon=1, absolute=true)")
    assert_near(rows["target_variance"], variance)
    assert_near(rows["straightness"], 2 * (s - c) - variance)


def test_a_target_far_wider_than_its_source(ideal):
    rows = ideal(Line(sd=100))
    assert_near(rows["target_variance"], math.pi / 2 * 100)
    assert_near(rows["straightness"], (2 - math.pi / 2) * 100)


def test_straightness_has_converged_and_not_only_the_end_points(make):
    data = make("mixture(dim=512)")
    for seed in range(3):
        z0, field = data.source(256, stream(seed)), data.ideal_field()
        steps = converge(field, z0[:256], spread=45, tolerance=5e-3).steps
        ours, fine = (trace(field, z0, n).straightness.mean().item() for n in (steps, 64))
        assert ours == pytest.approx(fine, rel=0.007)


def test_a_kept_marginal_reads_zero_on_real_data_too(make):
    data = make("digits")
    draws = [draw_target(data, "heldout", 512, stream(seed)).points for seed in range(8)]
    assert abs(np.mean([marginal_shift(*draws[i : i + 2])[0] for i in range(7)])) < 2e-3
    assert marginal_shift(0.8 * draws[0], draws[1])[0] > 0.05


def test_the_entropic_closed_form_agrees_with_the_solver(make):
    data = make("gaussian(dim=3, covariance=rotated)")
    x0, x1 = data.source(3000, stream(0)), data.target(3000, stream(1))
    cross = data.pair.cross_covariance(0.5 * data.pair.cost_spread())
    assert (x0.T @ rb.sinkhorn(x0, x1, 0.5).plan @ x1 - cross).abs().max() < 0.1


def test_eight_gaussians_against_quadrature(make, ideal):
    # The ideal field from Bayes' rule over the modes, on a grid, gives E‖v‖² and so V.
    angles = np.arange(8) * np.pi / 4
    modes = 5 * np.stack([np.cos(angles), np.sin(angles)], 1)[:, None]
    axis = np.linspace(-11, 11, 111)
    x = np.stack(np.meshgrid(axis, axis), -1).reshape(-1, 2)
    energy = 0
    for t in (np.arange(100) + 0.5) / 100:
        variance, offset = (1 - t) ** 2 + t**2, x - t * modes
        density = np.exp(-(offset**2).sum(2) / (2 * variance)) / (16 * np.pi * variance)
        flux = (density[..., None] * (modes + (2 * t - 1) / variance * offset)).sum(0)
        energy += ((flux**2).sum(1) / (density.sum(0) + 1e-300)).sum() * 0.2**2 / 100
    cost = 2 + 2 + 5**2
    rows = ideal(make("eight_gaussians"))
    assert_near(rows["coupling_cost"], cost)
    assert_near(rows["path_energy"], energy)
    assert_near(rows["target_variance"], cost - energy)
    assert rows["transport_cost"].value == pytest.approx(
        rows["w2_squared_estimate"].value, rel=0.01
    )


def test_a_mixture_flow_ends_at_its_target(make, ideal):
    rows = ideal(make("mixture(dim=12, correlated=true)"))
    assert abs(rows["identity_residual"].value) < 3 * rows["identity_residual"].stderr
    assert rows["mmd", "reference", None].value < rows["mmd_gaussian"].value / 10


def test_a_flow_that_returns_to_its_start(ideal):
    for steps in (1, 2, 4, 8):
        times = np.arange(steps) / steps
        factor = np.prod(1 + (2 * times - 1) / ((1 - times) ** 2 + times**2) / steps)
        end = solve(Line().ideal_field(), torch.ones(1, 1), "euler", steps)
        assert end.item() == pytest.approx(factor, abs=1e-6)
    rows = ideal(Line(), nfe=[8, 32, 64])
    assert rows["transport_cost"].value < 1e-5
    assert rows["lipschitz"].value == pytest.approx(math.log(2), rel=0.02)
    assert rows["acceleration"].value == pytest.approx(2 * math.sqrt(2 / math.pi), rel=0.12)
    assert_near(rows["solver_error", "euler", 8], 1 - factor)
    assert rows["solver_error", "euler", 8].value < rows["euler_bound", "euler", 8].value
    assert rows["solver_order", "euler", None].value == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize(
    ("targets", "expected"),
    [
        ([[1, 0], [4, 0]], (0, 0, 0)),
        ([[4, 1], [1, 1]], (1, 1, 1)),
        ([[2, 1], [2.5, 9]], (0, 0, 0)),
        ([[9, 1], [10, 2]], (0, 0, 1)),
    ],
)
def test_violations_conflicts_and_crossings_differ(targets, expected):
    x0, x1 = (
        torch.tensor([points] * 2, dtype=torch.float32) for points in ([[0, 0], [3, 0]], targets)
    )
    assert tuple(row.value for row in line_geometry(x0, x1)) == expected


def test_an_optimal_batch_is_monotone_but_may_cross(make):
    x0, x1 = make("moons").source(512, stream(0)), make("moons").target(512, stream(1))
    paired = make("exact_ot").pair_many(
        x0.view(8, 64, 2), x1.view(8, 64, 2), rb.Context(None, None)
    )
    shares = {row.metric: row.value for row in line_geometry(*paired)}
    assert shares["monotonicity_violations"] == shares["conflicts"] == 0 < shares["crossings"]


@pytest.mark.parametrize("dim", [2, 3072])
def test_costs_concentrate(dim):
    def normal(n, rng):
        return torch.randn(n, dim, generator=rng)

    (_, spread), *_ = batch_sweep(normal, normal, 1, stream(0))
    assert spread.value == pytest.approx(math.sqrt(2 / dim), rel=0.06)


def test_the_share_that_a_batch_removes_on_an_interval():
    def uniform(n, rng):
        return torch.rand(n, 1, generator=rng)

    for batch, row in batch_sweep(uniform, uniform, 64, stream(0))[1:]:
        assert row.value == pytest.approx(1 - 2 / (batch + 1), abs=0.03)


def test_a_singular_covariance_has_a_finite_distance():
    basis = torch.randn(8, 2, generator=stream(0), dtype=torch.float64)
    pair = GaussianPair(basis @ basis.T, 4 * basis @ basis.T, torch.zeros(8))
    assert pair.w2_squared() == pytest.approx(float(basis.square().sum()), rel=1e-5)


@pytest.mark.parametrize("dim", [2, 12])
def test_a_stratified_average_states_its_true_error(dim):
    def normal(n, rng):
        return torch.randn(n, dim, generator=rng)

    draws = (stratified_draw(normal, 256, dim, stream(seed)) for seed in range(150))
    means, errors = np.transpose([stratified_average(x.square().sum(1)) for x in draws])
    assert means.mean() == pytest.approx(dim, abs=3.5 * means.std() / 150**0.5)
    assert errors.mean() == pytest.approx(means.std(), rel=0.2)
