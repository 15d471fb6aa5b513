import math

import pytest
import torch

import reflowbench as rb
from reflowbench.api.given import Given
from reflowbench.core.randomness import stream
from reflowbench.errors import InputError
from reflowbench.plugins.dataset import PARTS
from tests.api.own_flows import conditional_gaussian, gaussians


def scalars(table):
    return table.query("solver in ('', 'reference')").set_index("metric")["value"]


@pytest.mark.parametrize(("shape", "reverse"), [((2,), True), ((1, 4, 4), False)])
def test_the_ideal_gaussian_field_gives_its_closed_forms(shape, reverse):
    velocity, source, target, sd = gaussians(*shape)
    model = (lambda x, t: -velocity(x, 1 - t)) if reverse else velocity
    table = rb.measure(model, source, target, reverse_time=reverse, nfe=[1, 4])
    values, g = scalars(table), float(sd.sum())
    assert values["straightness"] == pytest.approx((2 - math.pi / 2) * g, rel=0.01)
    assert values["transport_cost"] == pytest.approx(float((2 + sd**2).sum()) - 2 * g, rel=0.01)
    assert abs(values["score"] - values["score_floor"]) < 0.02
    assert set(table["flags"]) == {""}


@pytest.mark.parametrize("kind", ["labels", "vectors"])
def test_a_conditional_gaussian_gives_its_cost_and_needs_few_calls(kind, capsys):
    flow = conditional_gaussian(kind)
    table = rb.measure(
        flow.velocity, flow.source, flow.target, condition=flow.condition, points=512
    )
    assert scalars(table)["transport_cost"] == pytest.approx(flow.cost, rel=0.03)
    assert set(table["flags"]) == {""}
    # One Euler step lands on the mean. A linear flow's ends follow from two slopes.
    at_two = table.query("metric == 'score' and nfe == 2").set_index("solver")["value"]
    assert at_two["chosen"] < 0.03 < at_two["euler"]
    assert "2 calls are not measurably worse" in capsys.readouterr().out


def test_a_flow_that_misses_or_strays_is_flagged_and_reported(tmp_path, capsys):
    velocity, source, target, _ = gaussians(2, rows=8192)
    wrong = rb.measure(velocity, source, target + 1, points=512, out=tmp_path / "mine")
    assert "above_floor" in wrong["flags"][0]
    assert "straightening cannot mend" in capsys.readouterr().out
    assert "above_floor" in rb.build_report(str(tmp_path / "mine")).read_text()
    assert "above_floor" in rb.build_report(wrong, tmp_path / "page").read_text()
    throws = rb.measure(
        lambda x, t: velocity(x, t) + 50 * (x - 4).clamp(0, 2), source, target, points=1024
    )
    assert "strays" in throws["flags"][0]


def test_a_straight_flow_on_the_fewest_rows_has_nothing_to_gain(capsys):
    x0, x1 = torch.randn(2, 64, 2, generator=stream(0))
    table = rb.measure(lambda x, t: torch.ones_like(x), x0.numpy(), x1 + 1, nfe=3, solvers="euler")
    assert 3 in set(table.query("solver == 'euler'")["nfe"])
    assert "nothing to gain" in capsys.readouterr().out


def test_samplers_are_chosen_on_rows_that_do_not_judge_them():
    for split in Given.of(*gaussians(2, rows=300)[1:3], torch.arange(300) % 3).splits:
        parts = [set(split[part].points[:, 0].tolist()) for part in PARTS]
        assert sum(map(len, parts)) == len(set().union(*parts)) == 300


def test_a_model_in_bfloat16_that_predicts_its_end_point_and_sets_cudnn_flags():
    velocity, source, target, sd = gaussians(2, rows=2048)

    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.one = torch.nn.Parameter(torch.ones((), dtype=torch.bfloat16))

        def forward(self, x, t):
            with torch.backends.cudnn.flags(enabled=True):
                end = (x + (1 - t.float()) * velocity(x.float(), t.float())).bfloat16()
            return (self.one * end - x) / (1 - t)

    table = rb.measure(Model(), source, target, points=512)
    cost = float((1 + (sd - 1) ** 2).sum())
    assert scalars(table)["transport_cost"] == pytest.approx(cost, rel=0.05)
    assert set(table["flags"]) == {""}


def test_conditions_must_match_the_targets():
    velocity, source, target, _ = gaussians(2, rows=100)
    with pytest.raises(InputError, match="99 rows and target has 100"):
        rb.measure(velocity, source, target, condition=torch.zeros(99))
