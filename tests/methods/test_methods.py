import numpy as np
import ot
import pytest
import torch
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from scipy.stats import kstest

import reflowbench as rb
from reflowbench.core.randomness import stream
from reflowbench.errors import ConvergenceError


def context(dataset=None, **options):
    return rb.Context(stream("test"), dataset, **options)


def clouds(*shape):
    return torch.randn(2, *shape, generator=stream("clouds"))


def cost(x0, x1):
    return float((x1 - x0).square().sum(-1).mean())


@pytest.mark.parametrize("solver", ["auction", "scipy", "pot"])
def test_exact_ot_applies_the_permutation_and_not_its_inverse(solver, make):
    x0, x1 = torch.tensor([[0.0], [1], [2]]), torch.tensor([[2.0], [0], [1]])
    assert cost(*make(f"exact_ot(solver={solver})").pair(x0, x1, context())) == 0


@pytest.mark.parametrize("spec", ["exact_ot", "stable", "sliced", "independent"])
def test_every_point_is_used_once(spec, make):
    inputs = clouds(6, 2)
    for before, after in zip(inputs, make(spec).pair(*inputs, context()), strict=True):
        assert sorted(before.tolist()) == sorted(after.tolist())


def test_drawing_with_replacement_keeps_63_percent_of_the_optimal_pairs(make):
    x0, x1 = clouds(2000, 2)
    optimal = torch.cat(make("exact_ot").pair(x0, x1, context()), 1).tolist()
    drawn = torch.cat(make("exact_ot(replacement=true)").pair(x0, x1, context()), 1).tolist()
    assert set(map(tuple, drawn)) <= set(map(tuple, optimal))
    assert len(set(map(tuple, drawn))) / 2000 == pytest.approx(1 - 1 / np.e, abs=0.03)


@pytest.mark.parametrize("batch", [1, 4, 32])
@pytest.mark.parametrize("spec", ["exact_ot", "sliced"])
def test_in_one_dimension_the_cost_is_that_of_sorting(spec, batch, make):
    x0, x1 = torch.rand(2, 8000, batch, 1, generator=stream(batch))
    paired = make(spec).pair_many(x0, x1, context())
    assert cost(*paired) == pytest.approx(1 / (3 * (batch + 1)), rel=0.04)


@pytest.mark.parametrize("name", ["cosine", "whitened", "pca(k=1)"])
def test_a_cost_gives_the_optimum_of_its_own_distance(name, make):
    x0, x1 = clouds(40, 3).double() * torch.tensor([3, 1, 0.2])
    covariance = np.cov(x1.T)
    top = np.linalg.eigh(covariance)[1][:, -1:]
    distances = {
        "cosine": cdist(x0, x1, "cosine"),
        "whitened": cdist(x0, x1, "mahalanobis", VI=np.linalg.inv(covariance)) ** 2,
        "pca(k=1)": cdist(x0.numpy() @ top, x1.numpy() @ top, "sqeuclidean"),
    }[name]
    method, ctx = make(f"exact_ot(cost={name})"), context()
    method.prepare(x1, ctx)
    assert torch.equal(method.pair(x0, x1, ctx)[1], x1[linear_sum_assignment(distances)[1]])


def test_sinkhorn_draws_from_the_entropic_plan_and_records_its_solve(make):
    x0, x1 = clouds(24, 1024, 1) * torch.tensor([1, 2]).view(2, 1, 1, 1)
    ctx = context()
    x0, x1 = make("sinkhorn(epsilon=4, absolute=true)").pair_many(x0, x1, ctx)
    assert float((x0 * x1).mean()) == pytest.approx((4 + 4**2 / 16) ** 0.5 - 4 / 4, rel=0.03)
    means = {name: float(total / count) for name, (count, total, _) in ctx.records.items()}
    assert means["marginal_error"] <= 1e-3 < means["entropy"] < 1 <= means["iterations"]


def test_semidiscrete_uses_all_points_equally_at_the_optimal_cost(make):
    data = make("eight_gaussians")
    points, ctx = data.target(64, stream(0)), context(data)
    method = make("semidiscrete")
    method.prepare(points, ctx)
    x0 = data.source(64 * 200, stream(1))
    x1 = method.pair(x0, x0, ctx)[1]
    assert x1.unique(dim=0, return_counts=True)[1].sub(200).abs().max() < 60
    optimum = ot.emd2([], [], cdist(x0[:1920], points, "sqeuclidean"))
    assert cost(x0, x1) == pytest.approx(optimum, rel=0.04)


def test_semidiscrete_gives_equal_rows_their_joint_share(make):
    data, method = make("eight_gaussians"), make("semidiscrete")
    points, ctx = data.target(4, stream(0)), context(data)
    method.prepare(points.repeat_interleave(torch.tensor([1, 2, 3, 4]), 0), ctx)
    x0 = data.source(10_000, stream(1))
    shares = (method.pair(x0, x0, ctx)[1][:, None] == points).all(2).float().mean(0)
    assert shares.tolist() == pytest.approx([0.1, 0.2, 0.3, 0.4], abs=0.02)


def test_semidiscrete_refuses_potentials_that_have_not_converged(make):
    data = make("eight_gaussians")
    with pytest.raises(ConvergenceError, match="unevenly after 5 iterations"):
        make("semidiscrete(iterations=5)").prepare(data.target(500, stream(0)), context(data))


def test_loom_keeps_noise_as_seeds_that_grow_into_the_same_normal_points(make):
    data, method = make("gaussian(dim=64)"), make("loom(batch=512, copies=1)")
    x1, ctx = data.target(512, stream(0)), context(data)
    method.prepare(x1, ctx)
    assert sum(map(torch.numel, ctx.state.values())) == x1.numel() + 512
    first, second = (torch.cat(method.pair(x1, x1, ctx), 1).unique(dim=0) for _ in range(2))
    assert torch.equal(first, second)
    assert kstest(first[:, :64].flatten(), "norm").pvalue > 0.01
    assert (first[:, :64].T.cov() - torch.eye(64)).abs().max() < 0.25


@pytest.mark.parametrize("name", ["eight_gaussians", "moons_to_gaussians"])
def test_loom_improves_on_its_own_batches_as_it_writes_them_back(name, make):
    data = make(name)
    method, ctx = make("loom(batch=8, copies=1)"), context(data)
    method.prepare(data.target(128, stream(0)), ctx)
    x0, x1 = method.pair_many(*clouds(1500, 8, 2), ctx)
    sources, targets = (x.flatten(0, 1).unique(dim=0) for x in (x0, x1))
    assert len(sources) == len(targets) == 128
    distances = cdist(sources, targets, "sqeuclidean")
    optimum = distances[linear_sum_assignment(distances)].mean()
    assert cost(x0[-500:], x1[-500:]) == pytest.approx(optimum, rel=0.03)
    assert cost(x0[:16], x1[:16]) > 1.1 * optimum


def test_a_subclass_of_a_fast_method_is_paired_by_its_own_pair(make):
    class Reversed(type(make("exact_ot"))):
        def pair(self, x0, x1, ctx):
            return super().pair(-x0, x1, ctx)[0].neg(), super().pair(-x0, x1, ctx)[1]

    x = torch.arange(4.0).view(1, 4, 1)
    assert Reversed().pair_many(x, x, context())[1].flatten().tolist() == [3, 2, 1, 0]


def test_a_pair_from_a_mixin_or_beside_a_helper_named_match_is_handed_single_batches():
    class Mixin:
        def pair(self, x0, x1, ctx):
            return x0, self.match(x1)

        def match(self, x):
            return x.flip(0)

    class Mixed(Mixin, rb.Method):
        pass

    x = torch.arange(4.0).view(2, 2, 1)
    assert Mixed().pair_many(x, x, context())[1].flatten().tolist() == [1, 0, 3, 2]
