import math

import pytest
import torch

from reflowbench.core.ode import solve
from reflowbench.errors import InputError
from reflowbench.evaluation.adaptive import dopri5

ZERO = torch.zeros(1, 1, dtype=torch.float64)


@pytest.mark.parametrize(
    ("solver", "nfe"),
    [("euler", 1), ("euler", 49), ("euler", 61), ("midpoint", 4), ("heun", 98), ("rk4", 12)],
)
def test_the_field_is_called_exactly_nfe_times(solver, nfe):
    times = []
    end = solve(lambda z, t: times.append(t) or torch.ones_like(z), ZERO, solver, nfe)
    assert len(times) == nfe
    assert max(times) <= 1
    assert end.item() == pytest.approx(1)


@pytest.mark.parametrize(
    ("solver", "order"), [("euler", 1), ("midpoint", 2), ("heun", 2), ("rk4", 4)]
)
def test_each_solver_converges_at_its_order(solver, order):
    ends = [solve(lambda z, t: z * math.exp(t), ZERO + 1, solver, nfe) for nfe in (256, 512)]
    coarse, fine = (abs(end.item() - math.exp(math.e - 1)) for end in ends)
    assert math.log2(coarse / fine) == pytest.approx(order, abs=0.15)


def test_an_nfe_that_a_solver_cannot_meet_is_refused():
    with pytest.raises(InputError, match="multiple of 2"):
        solve(lambda z, t: z, ZERO, "heun", 3)


def test_dopri5_stops_at_one_and_counts_its_calls():
    times = []
    end, nfe = dopri5(lambda z, t: times.append(t) or math.sqrt(1 - t) + 0 * z, ZERO, 1e-6)
    assert end.item() == pytest.approx(2 / 3, abs=1e-4)
    assert nfe == len(times)


def test_easy_points_do_not_hide_a_hard_one_from_dopri5():
    rates = torch.zeros(4096, 1, dtype=torch.float64).index_fill(0, torch.tensor([0]), 30)
    end, _ = dopri5(lambda z, t: rates * torch.cos(rates * t), torch.zeros_like(rates), 1e-3)
    assert end[0].item() == pytest.approx(math.sin(30), abs=0.01)
