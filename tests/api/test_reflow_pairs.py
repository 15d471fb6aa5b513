"""Also how a user's model is called, which `measure` and `fit_sampler` share."""

import pytest
import torch

import reflowbench as rb
from reflowbench.core.randomness import stream
from reflowbench.errors import InputError
from tests.api.own_flows import conditional_gaussian, field, gaussians


@pytest.mark.parametrize("kind", ["labels", "vectors"])
def test_each_source_ends_under_its_own_condition(kind):
    flow = conditional_gaussian(kind, rows=500)
    x0, x1 = rb.reflow_pairs(flow.velocity, flow.source, condition=flow.condition, batch=64)
    torch.testing.assert_close((x0, x1), (flow.source, flow.ends), atol=0.02, rtol=0)


def test_the_default_sampler_keeps_an_axis_that_even_steps_lose():
    def kept(**options):
        x0 = torch.randn(100, 1, generator=stream(0))
        return rb.reflow_pairs(lambda x, t: field(x, t, 0, 0.03), x0, 16, **options)[1] / x0 / 0.03

    assert (kept() - 1).abs().max() < 0.05
    assert kept(solver="midpoint").max() < 0.7


@pytest.mark.parametrize("reverse", [False, True])
def test_a_model_may_predict_its_end_point(reverse):
    velocity, x0, _, sd = gaussians(2, rows=50)

    def end_point(x, t):
        t = 1 - t if reverse else t
        return x + (1 - t) * velocity(x, t)

    x1 = rb.reflow_pairs(end_point, x0, solver="rk4", predicts="x1", reverse_time=reverse)[1]
    torch.testing.assert_close(x1, 1 + sd * x0, atol=0.01, rtol=0)


def test_the_model_gets_bounded_batches_of_its_own_dtype_and_keeps_its_mode():
    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.shift = torch.nn.Parameter(torch.ones(3, dtype=torch.float64))

        def forward(self, x, t, given):
            seen.add((len(x) <= 50, x.dtype, given.dtype, self.training))
            return x.zero_() + self.shift

    seen, model, x0 = set(), Model(), torch.randn(200, 3, generator=stream(0))
    pairs = rb.reflow_pairs(model, x0.numpy(), condition=x0, batch=50)
    torch.testing.assert_close(pairs, (x0, x0 + 1))
    assert (seen, model.training) == ({(True, torch.float64, torch.float64, False)}, True)


def test_a_function_with_the_time_first_is_shown_its_wrapper():
    with pytest.raises(InputError, match=r"(?s)points first.*model\(t, x, c\)"):
        rb.reflow_pairs(lambda t, x: x, torch.ones(4, 2))


def first_step(model, x0, **options):
    return rb.reflow_pairs(model, x0, nfe=1, **options)[1] - x0


@pytest.mark.slow
def test_a_unet_of_diffusers_works_as_it_is():
    blocks = {"down_block_types": ["DownBlock2D"], "up_block_types": ["UpBlock2D"]}
    model = pytest.importorskip("diffusers").UNet2DModel(
        8, 1, 1, block_out_channels=[32], num_class_embeds=2, **blocks
    )
    x0, labels = torch.randn(2, 1, 8, 8, generator=stream(0)), torch.arange(2)
    torch.testing.assert_close(first_step(model, x0, condition=labels), model(x0, 0, labels).sample)


@pytest.mark.slow
def test_the_models_of_torchcfm_work_as_they_are_or_as_the_error_says():
    from torchcfm.models import MLP
    from torchcfm.models.unet import UNetModel

    model = UNetModel((1, 8, 8), 32, 1, (1,), class_cond=True, num_classes=2)
    for weight in model.parameters():
        torch.nn.init.normal_(weight, std=0.1, generator=stream(0))
    x0, labels = torch.randn(2, 1, 8, 8, generator=stream(0)), torch.arange(2)
    slope = model(torch.tensor(0.0), x0, labels)
    torch.testing.assert_close(first_step(model, x0, condition=labels), slope)

    model, x0 = MLP(2, time_varying=True), x0[0, 0, :, :2]
    with pytest.raises(InputError) as refusal:
        first_step(model, x0)
    (shown,) = (line for line in str(refusal.value).splitlines() if "torchcfm" in line)
    wrapper = eval(shown.strip(), {"model": model, "torch": torch})
    torch.testing.assert_close(first_step(wrapper, x0), model(torch.nn.functional.pad(x0, (0, 1))))
