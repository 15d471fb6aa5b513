from dataclasses import replace

import pytest
import torch
from torch import nn
from torch._subclasses.fake_tensor import FakeTensorMode

import reflowbench as rb
from reflowbench.core.randomness import draw_rows, stream
from reflowbench.errors import InputError
from reflowbench.plugins.draws import TrainingView
from reflowbench.samplers.runge_kutta import Midpoint
from reflowbench.training.cell import Cell
from reflowbench.training.loop import train
from reflowbench.training.pairs import PairStream
from reflowbench.training.stepper import Stepper

CPU = torch.device("cpu")


class Small(nn.Module):
    def __init__(self, dim):
        super().__init__()
        hidden = [nn.Linear(dim + 1, 16), nn.BatchNorm1d(16), nn.Tanh(), nn.Dropout(0.3)]
        self.layers = nn.Sequential(*hidden, nn.Linear(16, dim))

    def forward(self, x, t):
        return self.layers(torch.cat([x, t], 1))


class FourPoints(rb.Dataset):
    def target(self, n, rng):
        return draw_rows(torch.arange(4.0)[:, None], n, rng)

    source = target


class Rows(rb.FiniteDataset):
    """Few rows, with the held-out ones moved by `shift`, and one training value at `stray`."""

    shift: float = 0.0
    stray: float = 0.0
    count: int = 100

    def load(self):
        train, heldout = torch.randn(2, self.count, 4, generator=stream(0))
        train[0, 0] += self.stray
        return None, rb.Split(train, heldout + self.shift)


def pair_stream(stage, seed=0, teacher=None):
    pairs = PairStream(stage, seed, Cell(), teacher, CPU)
    pairs.prepare(pairs.rows_to_prepare())
    pairs.fill_pool(counted=True)
    return pairs


def test_every_fourth_pair_of_a_small_batch_meets_all_times(stage):
    times = pair_stream(stage("mean_flow", batch=32)).block(0, 400).every(4).t
    assert times.histc(32, 0, 1).min() > 70


def test_independent_pairs_are_fresh(stage):
    block = pair_stream(stage(dataset=FourPoints())).block(0, 4)
    assert len(torch.cat([block.x0, block.x1], 1).unique(dim=0)) == 16


@pytest.mark.parametrize(("fields", "distinct"), [("pairs=300", 300), ("reuse=4", 2 * 256)])
def test_reflow_pairs_stay_together_and_are_reused(fields, distinct, stage, make):
    data = make("gaussian")
    pairs = pair_stream(stage(f"reflow(base=ideal, {fields})", data), teacher=Cell())
    blocks = [pairs.block(index, 4) for index in range(2)]
    assert all(torch.allclose(b.x1, data.ot_map()(b.x0), atol=0.03) for b in blocks)
    assert len(torch.cat([block.x0 for block in blocks]).unique(dim=0)) == distinct


def test_methods_see_the_same_points_and_seeds_do_not(stage):
    def points(spec, seed):
        ends = pair_stream(stage(spec, "moons"), seed).block(1, 64)[:2]
        return torch.cat([x.sort(0).values for x in ends])

    assert torch.equal(points("independent", 0), points("exact_ot(batch=1024)", 0))
    assert not torch.equal(points("independent", 0), points("independent", 1))


@pytest.mark.parametrize("network", ["preconditioned", "plain"])
@pytest.mark.parametrize("data", ["eight_gaussians", "conditional_moons"])
def test_a_seed_does_not_feel_the_rest_of_its_stack(network, data, stage):
    trained = stage("exact_ot(batch=100)", data, steps=20, network=network)
    (alone,), (other, stacked) = train(trained, [1], CPU), train(trained, [0, 1], CPU)
    torch.testing.assert_close(alone.losses, stacked.losses, rtol=1e-3, atol=0)
    assert not torch.allclose(other.losses, stacked.losses)
    assert alone.account.seconds == stacked.account.seconds


@pytest.mark.parametrize(
    ("method", "settings"),
    [
        ("loom", {"dataset": "digits(labels=true)"}),
        ("reflow(pairs=500, reuse=1)", {"optimiser": "adam"}),
        ("sinkhorn", {"optimiser": "sgd", "network": "plain", "learning_rate": 1e-3}),
        ("shortcut", {}),
        ("independent", {"network": Small}),
    ],
)
def test_training_in_slices_repeats_training_at_once_exactly(method, settings, stage, trained):
    own = stage(method, equal="steps", **settings)
    teachers = [trained(own.teacher())] if own.teacher() else ()
    (whole,), sliced, slices = train(own, [0], CPU, teachers=teachers), [], 0
    while not (sliced and sliced[0].finished):
        torch.rand(1)
        (run,) = train(own, [0], CPU, teachers=teachers, resume=sliced, seconds=0)
        sliced, slices = [Cell.from_bytes(run.to_bytes())], slices + 1
        # Weights, their average and two moments, but no pairs.
        assert sum(map(torch.numel, run.live.values())) < 5 * sum(
            p.numel() for p in own.model().state_dict().values()
        )
    assert slices >= 3
    ours, theirs = (
        (r.weights, dict(r.records), [p.scores for p in r.curve]) for r in (whole, sliced[0])
    )
    torch.testing.assert_close(ours, theirs, atol=0, rtol=0)
    assert whole.account.seconds == pytest.approx(sliced[0].account.seconds)


def test_a_step_is_that_of_torchs_own_optimiser(stage):
    own = stage(network="plain(width=8, depth=1)", weight_decay=0.1)
    model, twin = own.model(), own.model()
    stepper = Stepper([model], lambda m, p: own.method.loss(m, p, None), own.training, taken=0)
    optimiser = torch.optim.AdamW(twin.parameters(), 0.01, (0.9, 0.99), weight_decay=0.1)
    history = []
    for step in range(5):
        x0, x1, xt, t = torch.randn(32, 7, generator=stream(step)).split(2, 1)
        stepper(rb.Pairs(x0, x1, t, xt), 0.01, 1 / (step + 1))
        optimiser.zero_grad()
        nn.functional.mse_loss(twin(xt, t), x1 - x0).backward()
        optimiser.step()
        history.append(twin.module.layers[0].weight.detach().clone())
    torch.testing.assert_close(model.state_dict(), twin.state_dict())
    torch.testing.assert_close(stepper.snapshot(0)["layers.0.weight"], torch.stack(history).mean(0))


@pytest.mark.parametrize("covariance", ["correlated", "rotated"])
def test_before_any_step_the_network_is_the_gaussian_field(covariance, stage, trained):
    own = stage(dataset=f"gaussian(dim=6, covariance={covariance})", steps=64, learning_rate=1e-12)
    data, field = own.dataset, own.flow(trained(own), CPU).field(None)
    x0, x1 = data.source(4096, stream(0)), data.target(4096, stream(1))
    for t in (0.0, 0.3, 1.0):
        ideal = data.ideal_field()(x0.lerp(x1, t), t)
        assert (field(x0.lerp(x1, t), t) - ideal).norm() < 0.05 * ideal.norm()


def test_a_warm_start_is_its_teacher(stage, trained):
    student = stage("reflow(steps=1)")
    teacher = trained(student.teacher())
    still = replace(student, training=student.training.model_copy(update={"learning_rate": 1e-12}))
    (run,), x = train(still, [0], CPU, teachers=[teacher]), torch.randn(64, 2, generator=stream(0))
    ours, theirs = student.flow(run, CPU), student.teacher().flow(teacher, CPU)
    torch.testing.assert_close(ours.field(None)(x, 0.0), theirs.field(None)(x, 0.0))


def test_the_network_cannot_throw_a_far_point_to_infinity(stage, trained):
    own = stage(steps=300)
    field = own.flow(trained(own), CPU).field(None)
    assert all(field(torch.tensor([[r, 0.0]]), 0.5).norm() < 10 * r for r in (1e3, 1e6))


def test_on_few_rows_an_earlier_snapshot_is_kept_and_held_out_rows_choose_nothing(stage, trained):
    run, other = (trained(stage(dataset=Rows(shift=shift), steps=1200)) for shift in (0.0, 50.0))
    scores = {point.step: point.scores[-1] for point in run.curve}
    assert run.kept_step < run.steps
    assert scores[run.kept_step] < scores[run.steps]
    torch.testing.assert_close(run.weights, other.weights, atol=0, rtol=0)


def test_one_wild_value_does_not_spoil_the_bulk(stage, trained):
    own = stage(dataset=Rows(stray=99999.0, count=2000), steps=200)
    field, noise = (
        own.flow(trained(own), CPU).field(None),
        torch.randn(4000, 4, generator=stream(1)),
    )
    samples = Midpoint(grid="clustered").sample(field, noise, 16, {})
    assert samples.std(0).tolist() == pytest.approx([1] * 4, abs=0.1)


@pytest.mark.parametrize("name", ["splits", "load", "prepared", "target_", "values", "between"])
def test_a_plugin_cannot_reach_held_out_rows(name):
    view = TrainingView(rb.data(torch.randn(99, 2, generator=stream(0)).numpy()))
    with pytest.raises(AttributeError, match="held-out"):
        getattr(view, name)
    assert (view.dimension, len(view.target(999, stream(0)).unique(dim=0))) == (2, 64)


def test_a_data_set_that_gives_nan_is_named_with_the_row(stage):
    class Holed(rb.Dataset):
        def target(self, n, rng):
            return torch.ones(n, 2).index_fill(0, torch.tensor([min(7, n - 1)]), torch.nan)

    with pytest.raises(InputError, match=r"holed\.target .* row 7"):
        pair_stream(stage(dataset=Holed()))


@pytest.mark.parametrize("network", ["preconditioned", "plain"])
def test_networks_mix_no_devices(network, stage):
    elsewhere = torch.device("meta")
    model = stage("shortcut", "conditional_moons", network=network).model().to(elsewhere)
    with FakeTensorMode(allow_non_fake_inputs=True):
        x, labels = torch.empty(8, 2, device=elsewhere), torch.zeros(8, dtype=int, device=elsewhere)
        assert model(x, 0.5, 0.25, labels).device == elsewhere


class Convolved(rb.Network):
    channels_last: bool

    def build(self, inputs):
        layout = torch.channels_last if self.channels_last else torch.contiguous_format
        return _Convolution().to(memory_format=layout)


class _Convolution(nn.Conv2d):
    def __init__(self):
        super().__init__(3, 3, 2)

    def forward(self, x, t):
        return super().forward(nn.functional.pad(x.view(-1, 3, 2, 2), (0, 1, 0, 1))).flatten(1)


@pytest.mark.parametrize("optimiser", ["adamw", "sgd"])
def test_the_layout_of_the_weights_in_memory_does_not_change_a_run(optimiser, stage, trained):
    def weights(channels_last):
        network = Convolved(channels_last=channels_last)
        plan = stage(dataset="gaussian(dim=12)", network=network, optimiser=optimiser)
        return trained(replace(plan, refit_steps=30)).weights

    torch.testing.assert_close(weights(True), weights(False))
