import pytest
import torch

import reflowbench as rb
from reflowbench.core.randomness import stream

CPU, MEAN, SD = torch.device("cpu"), 2.0, 3.0
OBJECTIVES = ["distil", "mean_flow", "shortcut"]
# The plain network underfits the objectives that learn from their own output.
LOOSER = {("mean_flow", "plain"): 0.15, ("shortcut", "plain"): 0.05}


class Line(rb.Dataset):
    def target(self, n, rng):
        return MEAN + SD * torch.randn(n, 1, generator=rng)


# The default network starts at this answer, and must stay there. The plain one must find it.
@pytest.mark.slow
@pytest.mark.parametrize("network", ["preconditioned", "plain"])
@pytest.mark.parametrize("method", OBJECTIVES)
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
    }
    metrics = run_here(
        methods=["independent", *OBJECTIVES], steps=800, evaluation=evaluation
    ).metrics
    scores = metrics.query("metric == 'score' and solver != 'chosen'").pivot_table(
        "value", "family", "nfe"
    )
    assert (scores.loc[OBJECTIVES, 1] < 0.2 * scores.loc["independent", 1]).all()
    assert list(scores.loc["distil"].dropna().index) == [1]
    assert list(scores.loc["mean_flow"].dropna().index) == [1, 2, 4, 32]
    assert set(metrics.query("metric == 'straightness'")["family"]) == {"independent"}


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_a_loss_is_finite_at_both_ends_of_time(objective, stage):
    own, x = stage(objective), torch.randn(8, 2, generator=stream(0))
    pairs = rb.Pairs(x, x, (torch.arange(8)[:, None] > 3).float(), x)
    assert own.loss(rb.Context(stream(1), None), own.model(), pairs).isfinite()
