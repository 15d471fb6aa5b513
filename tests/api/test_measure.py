import math

import pytest
import torch

import reflowbench as rb
from reflowbench.core.randomness import stream
from reflowbench.errors import InputError


def gaussians(*shape):
    """N(0, I) -> N(1, sd²), and the ideal field of the independent coupling."""
    sd = torch.linspace(0.5, 2, math.prod(shape)).view(shape)
    x0, noise = torch.randn(2, 100_000, *shape, generator=stream(0))

    def velocity(x, t):
        return 1 + (t * sd**2 - (1 - t)) / ((1 - t) ** 2 + (t * sd) ** 2) * (x - t)

    return velocity, x0, 1 + sd * noise, sd


def scalars(table):
    return table.query("solver in ('', 'reference')").set_index("metric")["value"]


@pytest.mark.parametrize("shape", [(2,), (1, 4, 4)])
@pytest.mark.parametrize("reverse", [False, True])
def test_the_ideal_gaussian_field_gives_its_closed_forms(shape, reverse):
    velocity, source, target, sd = gaussians(*shape)
    model = (lambda x, t: -velocity(x, 1 - t)) if reverse else velocity
    table = rb.measure(model, source, target, reverse_time=reverse, nfe=[1, 4])
    values, g = scalars(table), float(sd.sum())
    assert values["straightness"] == pytest.approx((2 - math.pi / 2) * g, rel=0.01)
    assert values["transport_cost"] == pytest.approx(float((2 + sd**2).sum()) - 2 * g, rel=0.01)
    assert abs(values["score"] - values["score_floor"]) < 0.02
    assert set(table["flags"]) == {""}


def test_a_flow_that_misses_or_strays_is_flagged_and_reported(tmp_path):
    velocity, source, target, _ = gaussians(2)
    wrong = rb.measure(velocity, source, target + 1, points=512, out=tmp_path / "mine")
    assert "above_floor" in wrong["flags"][0]
    assert "above_floor" in rb.build_report(str(tmp_path / "mine")).read_text()
    assert "above_floor" in rb.build_report(wrong, tmp_path / "page").read_text()
    throws = rb.measure(
        lambda x, t: velocity(x, t) + 50 * (x - 4).clamp(0, 2), source, target, points=1024
    )
    assert "strays" in throws["flags"][0]


def test_the_model_gets_bounded_batches_of_its_own_dtype_and_keeps_its_mode():
    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.shift = torch.nn.Parameter(torch.ones(3, dtype=torch.float64))

        def forward(self, x, t):
            seen.add((len(x) <= 50, x.dtype, self.training))
            return self.shift.expand_as(x)

    seen, model, x0 = set(), Model(), torch.randn(200, 3, generator=stream(0))
    rb.measure(model, x0.numpy(), x0 + 1, batch=50)
    torch.testing.assert_close(rb.reflow_pairs(model, x0, batch=50), (x0, x0 + 1))
    assert (seen, model.training) == ({(True, torch.float64, False)}, True)


def test_arguments_in_the_wrong_order_get_a_message():
    with pytest.raises(InputError, match="points first"):
        rb.measure(lambda t, x: x, *gaussians(2)[1:3], points=64)


def test_a_model_that_predicts_its_end_point_is_measured_on_the_fewest_rows():
    x0, x1 = torch.randn(2, 64, 2, generator=stream(0))
    table = rb.measure(lambda x, t: (0.5 * x - x) / (1 - t), x0, x1, nfe=4, solvers="euler")
    assert set(table["nfe"].dropna()) == {1, 4}
