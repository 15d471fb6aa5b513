import pytest
import torch

import reflowbench as rb
from reflowbench.randomness import stream

CPU, MEAN, SD = torch.device("cpu"), 2.0, 3.0
OBJECTIVES = ["distil", "mean_flow", "shortcut"]


class Line(rb.Dataset):
    def target(self, n, rng):
        return MEAN + SD * torch.randn(n, 1, generator=rng)


# The default network starts at this answer, and must stay there. The plain one must find it.
@pytest.mark.parametrize(
    "network", ["preconditioned", pytest.param("plain", marks=pytest.mark.slow)]
)
@pytest.mark.parametrize("method", OBJECTIVES)
def test_one_step_between_gaussians_is_the_affine_map(method, network, stage, trained):
    own = stage(
        method, Line(), steps=1000 if network == "preconditioned" else 8000, network=network
    )
    x0 = torch.randn(4000, 1, generator=stream(0))
    x1, calls = own.flow(trained(own), CPU).generate(x0, None, "euler", 1)
    assert calls == 1
    assert (x1 - MEAN - SD * x0).square().mean().sqrt() < 0.03 * SD


def test_objectives_close_most_of_the_one_step_gap_at_counted_calls(run_here):
    evaluation = {"points": 256, "solvers": ["euler"], "nfe": [1, 2], "sweep_batch": 0}
    metrics = run_here(
        methods=["independent", *OBJECTIVES], steps=800, evaluation=evaluation
    ).metrics
    scores = metrics.query("metric == 'score'").pivot_table("value", "family", "nfe")
    assert (scores.loc[OBJECTIVES, 1] < 0.2 * scores.loc["independent", 1]).all()
    assert list(scores.loc["distil"].dropna().index) == [1]
    assert list(scores.loc["mean_flow"].dropna().index) == [1, 2, 4, 32]
    assert set(metrics.query("metric == 'straightness'")["family"]) == {"independent"}
