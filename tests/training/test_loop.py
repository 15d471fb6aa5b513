import pytest
import torch
from torch import nn
from torch._subclasses.fake_tensor import FakeTensorMode

import reflowbench as rb
from reflowbench.errors import InputError
from reflowbench.randomness import draw_rows, stream
from reflowbench.training.frame import fit_frame
from reflowbench.training.ledger import Ledger, share_out
from reflowbench.training.loop import Stage, train
from reflowbench.training.networks import make_network, stack
from reflowbench.training.pairs import PairStream
from reflowbench.training.protocol import Training
from reflowbench.training.snapshot import Snapshot
from reflowbench.training.stepper import Stepper

CPU = torch.device("cpu")
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")


class Small(nn.Module):
    def __init__(self, dim):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(dim + 1, 16), nn.Tanh(), nn.Linear(16, dim))

    def forward(self, x, t):
        return self.layers(torch.cat([x, t], 1))


class FourPoints(rb.Dataset):
    def target(self, n, rng):
        return draw_rows(torch.arange(4.0)[:, None], n, rng)

    source = target


@pytest.fixture
def stage(make):
    def build(method="independent", dataset="eight_gaussians", steps=150, **training):
        return Stage(make(method), make(dataset), Training(**training), steps)

    return build


def pair_stream(method, dataset, seed=0, teacher=None):
    pairs = PairStream(method, dataset, Training(), seed, Snapshot(), teacher, CPU)
    pairs.prepare()
    return pairs


def test_independent_pairs_are_fresh(make):
    x0, x1 = pair_stream(make("independent"), FourPoints()).block(0, 800)
    assert len(torch.cat([x0, x1], 1).unique(dim=0)) == 16


def test_reflow_pairs_stay_together_through_shuffling(make):
    pairs = pair_stream(make("reflow(pairs=300)"), make("moons"), teacher=lambda x, t: 2 + 0 * x)
    blocks = [pairs.block(index, 1024) for index in range(2)]
    assert all(torch.allclose(x1 - x0, torch.tensor(2.0), atol=1e-5) for x0, x1 in blocks)
    assert len(torch.cat([x0 for x0, _ in blocks]).unique(dim=0)) == 300


def test_methods_see_the_same_points_and_seeds_do_not(make):
    def points(spec, seed):
        ends = pair_stream(make(spec), make("moons"), seed).block(1, 16384)
        return torch.cat([x.sort(0).values for x in ends])

    assert torch.equal(points("independent", 0), points("exact_ot(batch=1024)", 0))
    assert not torch.equal(points("independent", 0), points("independent", 1))


@pytest.mark.parametrize("training", [{}, {"network": "plain"}, {"network": Small}])
def test_a_seed_does_not_feel_the_rest_of_its_stack(training, stage):
    trained = stage("exact_ot(batch=100)", steps=70, **training)
    (alone,), (other, stacked) = train(trained, [1], CPU), train(trained, [0, 1], CPU)
    torch.testing.assert_close(alone.weights, stacked.weights, atol=2e-3, rtol=0)
    assert not torch.allclose(other.losses, stacked.losses)


@pytest.mark.parametrize(
    ("method", "optimiser"), [("loom", "adamw"), ("reflow(pairs=500)", "adam"), ("sinkhorn", "sgd")]
)
def test_training_in_slices_equals_training_at_once(method, optimiser, stage):
    trained = stage(method, optimiser=optimiser)
    teachers = train(trained.teacher(), [0, 1], CPU) if trained.teacher() else ()
    whole, sliced, slices = train(trained, [0, 1], CPU, teachers=teachers), [], 0
    while not (sliced and sliced[0].finished):
        sliced = train(trained, [0, 1], CPU, teachers=teachers, resume=sliced, seconds=0)
        sliced, slices = [Snapshot.from_bytes(one.to_bytes()) for one in sliced], slices + 1
    assert slices == 3
    for a, b in zip(whole, sliced, strict=True):
        torch.testing.assert_close(
            (a.weights, dict(a.records)), (b.weights, b.records), atol=0, rtol=0
        )
        assert (a.ledger.total_steps, a.ledger.solves) == (b.ledger.total_steps, b.ledger.solves)


def test_the_stack_steps_as_torch_modules_do():
    training = Training(network="plain", width=8, depth=1, weight_decay=0.1)
    network = make_network(2, training)
    weights = stack([network.initial(stream(seed)) for seed in range(2)], CPU)
    module = nn.Sequential(nn.Linear(3, 8), nn.SELU(), nn.Linear(8, 2))
    for parameter, value in zip(module.parameters(), weights.values(), strict=True):
        parameter.data = value[1].squeeze(1).clone()
    stepper = Stepper(network, weights, training, taken=0)
    optimiser = torch.optim.AdamW(module.parameters(), 0.01, (0.9, 0.99), weight_decay=0.1)
    for step in range(5):
        inputs, targets = torch.randn(2, 5, 32, generator=stream(step)).split([3, 2], 1)
        stepper(inputs, targets, 0.01)
        optimiser.zero_grad()
        nn.functional.mse_loss(module(inputs[1].T), targets[1].T).backward()
        optimiser.step()
    torch.testing.assert_close(weights["weight0"][1], module[0].weight)


def test_a_method_is_charged_for_its_whole_lineage(stage):
    student = stage("reflow(base=exact_ot(batch=64), pairs=1024, nfe=8, steps=30)", steps=50)
    (teacher,) = train(student.teacher(), [0], CPU)
    ledger = train(student, [0], CPU, teachers=[teacher])[0].ledger
    assert (ledger.total_steps, ledger.solves, ledger.teacher_calls) == (80, 50 * 4, 1024 * 8)
    assert ledger.seconds > ledger.seconds_teacher == teacher.ledger.seconds > 0


def test_seeds_paired_side_by_side_are_charged_the_time_that_passed():
    ledgers = [Ledger(seconds_pair=3, seconds_teacher=5) for _ in range(4)]
    share_out(4, ledgers, [Ledger(seconds_teacher=5)] * 4)
    assert [ledger.seconds for ledger in ledgers] == pytest.approx([6] * 4)


def test_pairs_made_on_threads_are_the_same_pairs(stage):
    serial, threaded = (train(stage("exact_ot"), [0, 1], CPU, threads=n) for n in (1, 2))
    assert torch.equal(serial[1].losses, threaded[1].losses)


@pytest.mark.parametrize("covariance", ["correlated", "rotated"])
def test_before_any_step_the_network_is_the_gaussian_field(covariance, make):
    data = make(f"gaussian(dim=6, covariance={covariance})")
    x0, x1 = data.source(16384, stream(0)), data.target(16384, stream(1))
    network = make_network(6, Training())
    frame = fit_frame(data.source, data.target, (x0, x1), 0, stream(2))
    field = Snapshot(network.initial(stream(3)), frame).velocity(network, CPU)
    for t in (0.0, 0.3, 1.0):
        xt = x0.lerp(x1, t)
        ideal = data.ideal_field()(xt, t)
        assert (field(xt, t) - ideal).norm() < 0.05 * ideal.norm()


def test_the_network_cannot_throw_a_far_point_to_infinity(stage):
    trained = stage(steps=300)
    field = trained.field(train(trained, [0], CPU)[0], CPU)
    far, farther = (field(torch.tensor([[radius, 0.0]]), 0.5) / radius for radius in (1e3, 1e6))
    # What remains so far out is the Gaussian field and the gain, both linear and modest.
    torch.testing.assert_close(far, farther, atol=0.2, rtol=0)
    assert farther.norm() < 10


def test_a_data_set_that_gives_nan_is_named_with_the_row(make):
    class Holed(rb.Dataset):
        def target(self, n, rng):
            return torch.ones(n, 2).index_fill(0, torch.tensor([min(7, n - 1)]), torch.nan)

    with pytest.raises(InputError, match=r"holed\.target .* row 7"):
        pair_stream(make("independent"), Holed()).block(0, 256)


@pytest.mark.parametrize("name", ["preconditioned", "plain"])
def test_networks_mix_no_devices(name, make):
    data, network = make("gaussian"), make_network(2, Training(network=name))
    points = data.source(64, stream(0))
    frame = fit_frame(data.source, data.target, (points, points), 0, stream(0))
    weights = network.initial(stream(0))
    with FakeTensorMode(allow_non_fake_inputs=True):
        elsewhere = torch.device("meta")
        x, t = torch.empty(1, 64, 2, device=elsewhere), torch.empty(1, 1, 64, device=elsewhere)
        inputs, targets = network.examples(stack([frame], elsewhere), x, t, x)
        error = network.output(stack([weights], elsewhere), inputs) - targets
        velocity = Snapshot(weights, frame).velocity(network, elsewhere)(x[0], 0.5)
    assert error.device == velocity.device == elsewhere


@needs_cuda
@pytest.mark.parametrize("method", ["independent", "exact_ot"])
def test_a_gpu_trains_as_the_cpu_does(method, stage):
    on_cpu, on_gpu = (train(stage(method), [0, 1], torch.device(d)) for d in ("cpu", "cuda"))
    torch.testing.assert_close(on_cpu[1].losses, on_gpu[1].losses, rtol=0.05, atol=0.02)


@needs_cuda
def test_a_study_on_a_gpu_agrees_with_the_cpu(tmp_path):
    def costs(name, **workers):
        methods = ["independent", "exact_ot", "sinkhorn", "reflow"]
        table = rb.run(datasets="eight_gaussians", methods=methods, out=tmp_path / name, **workers)
        assert table["device"].str.startswith(name).all()
        return table.query("metric == 'transport_cost'").groupby("method")["value"].mean().tolist()

    assert costs("cuda", cpus=0, gpus=[0]) == pytest.approx(costs("cpu", gpus=[]), rel=0.03)
