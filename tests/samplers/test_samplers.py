"""The built-in samplers, on exact fields whose maps are known."""

import math

import pytest
import torch

from reflowbench.core.randomness import random_rotation, stream
from reflowbench.core.terms import LADDER
from reflowbench.datasets._closed_forms import GaussianPair
from reflowbench.errors import InputError
from reflowbench.estimators.draw import Draw
from reflowbench.plugins.registry import Registry
from reflowbench.plugins.sampler import FinePaths
from reflowbench.training.flow import Chosen, Flow


def gaussian(sds):
    """From N(0, I), the field of independent pairs has the OT map for its flow."""
    dim, sds = len(sds), torch.tensor(sds, dtype=torch.float64)
    turn = random_rotation(dim, stream("turn"))
    pair = GaussianPair(torch.eye(dim).double(), turn * sds**2 @ turn.T, torch.ones(dim).double())
    return pair, turn.float()


def noise(n, dim, name="noise"):
    return torch.randn(n, dim, generator=stream(name))


def sample(sampler, field, x0, nfe):
    paths = FinePaths.of(field, noise(256, x0.shape[1], "paths"), 32)
    chosen = Chosen(sampler, nfe, sampler.fit(field, paths, nfe))
    samples, calls = Flow.of_field(field).sample(Draw(x0), chosen)
    return samples.points, calls


@pytest.mark.parametrize(
    ("spec", "order"),
    [
        ("euler(shift=0.5)", 1),
        ("midpoint(shift=2.0)", 2),
        ("heun(grid=clustered)", 2),
        ("multistep(shift=0.5)", 2),
        ("multistep(order=3, grid=clustered)", 3),
    ],
)
def test_each_rule_reaches_the_known_map_at_its_order(make, spec, order):
    (pair, _), x0 = gaussian([0.5, 2.0]), noise(64, 2).double()
    coarse, fine = (
        (make(spec).sample(pair.field(), x0, nfe, {}) - pair.ot_map(x0)).norm()
        for nfe in (256, 512)
    )
    assert order - 0.15 < math.log2(coarse / fine) < order + 1.15


def test_the_two_step_rule_is_the_textbook_one(make):
    def field(x, t):
        return x * t + 1

    x, h, g = torch.tensor([[0.7]]), 2 / 3, 1 / 3  # a shift of 1/2 takes t = 1/2 to 1/3
    first = field(x, 0)
    second = field(x + g * first, g)
    expected = x + g * first + h * (second + (second - first) * h / (2 * g))
    torch.testing.assert_close(make("multistep(shift=0.5)").sample(field, x, 2, {}), expected)


def test_every_variant_keeps_to_its_calls_and_leaves_its_input(make):
    field, x0, tried = gaussian([0.1, 1.0, 3.0])[0].field(), noise(8, 3), 0
    for name in Registry().names("sampler"):
        for nfe in LADDER:
            for variant in make(name).variants(nfe):
                if variant.fewest_calls <= nfe:
                    x1, calls = sample(variant, field, x0, nfe)
                    assert 0 < calls <= nfe
                    assert x1.isfinite().all()
                    tried += 1
    assert torch.equal(x0, noise(8, 3))
    assert tried > 30


@pytest.mark.parametrize("sds", [[0.03, 0.3, 3.0], [3.0, 1.0] + [0.1] * 98])
def test_one_fitted_call_keeps_the_narrow_axes_that_euler_loses(make, sds):
    (pair, turn), x0 = gaussian(sds), noise(4000, len(sds))
    truth = (pair.ot_map(x0) @ turn).std(0)
    fitted = sample(make("fitted(first=0.4, last=0.4)"), pair.field(), x0, 1)[0]
    assert ((fitted @ turn).std(0) / truth - 1).abs().max() < 0.1
    assert ((sample(make("euler"), pair.field(), x0, 4)[0] @ turn).std(0) / truth).min() < 0.5


def test_a_fit_survives_a_flow_that_ends_in_one_point(make):
    x1 = sample(make("fitted"), lambda x, t: (2 - x) / (1 - t), noise(16, 3), 4)[0]
    torch.testing.assert_close(x1, torch.full((16, 3), 2.0), atol=1e-3, rtol=0)


def test_a_sampler_that_overdraws_its_calls_is_refused(make):
    class Greedy(type(make("euler"))):
        def sample(self, velocity, x0, nfe, fitted):
            return x0 + velocity(x0, 0.0) + velocity(x0, 0.5)

    with pytest.raises(InputError, match="greedy may call the velocity 1 time"):
        sample(Greedy(), lambda x, t: x, noise(4, 2), 1)
