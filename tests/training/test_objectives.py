import pytest
import torch

import reflowbench as rb
from reflowbench.core.randomness import stream
from reflowbench.training.stepper import Stepper

CPU, MEAN, SD = torch.device("cpu"), 2.0, 3.0
OBJECTIVES = ["distil", "mean_flow", "shortcut", "w_flow"]
# The plain network underfits the objectives that learn from their own output.
LOOSER = {("mean_flow", "plain"): 0.05, ("shortcut", "plain"): 0.05}


class Line(rb.Dataset):
    def target(self, n, rng):
        return MEAN + SD * torch.randn(n, 1, generator=rng)


# The default network starts at this answer, and must stay there. The plain one must find it.
@pytest.mark.slow
@pytest.mark.parametrize(
    ("method", "network"),
    [*((m, "preconditioned") for m in OBJECTIVES[:3]), *((m, "plain") for m in OBJECTIVES)],
)
def test_one_step_between_gaussians_is_the_affine_map(method, network, stage, trained):
    own = stage(
        method, Line(), steps=3000 if network == "preconditioned" else 6000, network=network
    )
    x0 = torch.randn(4000, 1, generator=stream(0))
    flows = (own.flow(trained(own, seed), CPU) for seed in range(3))
    ends, calls = zip(*(flow.generate(x0, None, "euler", 1) for flow in flows), strict=True)
    assert calls == (1, 1, 1)
    error = (sum(ends) / 3 - MEAN - SD * x0).square().mean().sqrt() / SD
    assert error < LOOSER.get((method, network), 0.03)


def test_objectives_close_most_of_the_one_step_gap_at_counted_calls(run_here):
    evaluation = {
        "points": 256,
        "solvers": ["euler"],
        "nfe": [1, 2],
        "sweep_batch": 0,
        "samplers": ["euler"],
        "skip": ["acceleration", "euler_bound", "pair_checks", "target_variance"],
    }
    metrics = run_here(
        methods=["independent", *OBJECTIVES], steps=800, evaluation=evaluation
    ).metrics
    plain = "solver == 'own' or solver == 'euler' and family == 'independent'"
    scores = metrics.query("metric == 'score'").query(plain).pivot_table("value", "family", "nfe")
    assert (scores.loc[OBJECTIVES, 1] < 0.2 * scores.loc["independent", 1]).all()
    assert list(scores.loc["distil"].dropna().index) == [1]
    assert list(scores.loc["mean_flow"].dropna().index) == [1, 2, 4, 32]
    assert set(metrics.query("metric == 'straightness'")["family"]) == {
        "independent",
        "mean_flow",
        "shortcut",
    }


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_a_loss_is_finite_at_both_ends_of_time(objective, stage):
    own, x = stage(objective), torch.randn(8, 2, generator=stream(0))
    pairs = rb.Pairs(x, x, (torch.arange(8)[:, None] > 3).float(), x)
    assert own.loss(rb.Context(stream(1), None), own.model(), pairs).isfinite()


@pytest.mark.parametrize(
    "spec",
    [
        "mean_flow(power=0)",
        "mean_flow(tangent=pair, times=logit_normal, power=0, stride=2)",
        "shortcut(lengths=8, stride=8)",
    ],
)
def test_training_rests_at_the_exact_mean_velocity_between_gaussians(spec, make):
    def sd(t):
        return ((1 - t) ** 2 + (SD * t) ** 2).sqrt()

    def slope(longest):
        """Of the loss, as the long steps of a model that is exact up to that length are scaled."""
        gain = torch.zeros((), requires_grad=True)

        def model(x, t, step=0 * t[:1], **_):
            h = step.clamp(1e-6, longest)
            return x * ((sd(t + h) / sd(t) - 1) / h + gain * step)

        return torch.autograd.grad(make(spec).loss(model, pairs, rb.Context(rng, None)), gain)[0]

    rng, t = stream(0), torch.linspace(0, 1, 2**16).double()[:, None]
    x0, x1 = torch.randn(2, *t.shape, generator=rng).double() * torch.tensor([[[1]], [[SD]]])
    pairs = rb.Pairs(x0, x1, t, x0.lerp(x1, t))
    assert slope(longest=1).abs() < 0.1 * slope(longest=1e-6).abs()


def test_a_loss_can_call_the_average_of_the_weights(stage):
    own, x = stage("shortcut", network="plain"), torch.randn(8, 2, generator=stream(0))
    model, stored = own.model(), own.model()
    stepper = Stepper([model], lambda f, pairs: f(x, 0.5).square().mean(), own.training, 0)
    stepper(rb.Pairs(x, x, x[:, :1], x), rate=0.1, blend=0.25)
    for before, now in zip(stored.parameters(), model.parameters(), strict=True):
        before.detach().lerp_(now.detach(), 0.25)
    torch.testing.assert_close(model(x, 0.5, averaged=True), stored(x, 0.5))
    assert not torch.allclose(model(x, 0.5), stored(x, 0.5))


def test_w_flow_finds_the_spread_that_belongs_to_each_condition(stage, trained):
    class Widening(rb.Dataset):
        def conditional_target(self, n, rng):
            sd = 0.5 + 1.5 * torch.rand(n, 1, generator=rng)
            return sd * torch.randn(n, 1, generator=rng), sd

    own, x0 = stage("w_flow", Widening(), steps=600), torch.randn(4000, 1, generator=stream(0))
    flow = own.flow(trained(own), CPU)
    for sd in (0.7, 1.8):
        x1 = flow.generate(x0, torch.full_like(x0, sd), "euler", 1)[0]
        assert x1.std() == pytest.approx(sd, rel=0.1)
