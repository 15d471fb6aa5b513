"""One small use of each kind of plugin, as the harness would make it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import singledispatch
from itertools import product
from typing import ClassVar, NamedTuple

import torch
from torch import Tensor

from reflowbench.api.velocity import all_samplers
from reflowbench.core.randomness import stream
from reflowbench.datasets.gaussian import Gaussian
from reflowbench.errors import InputError
from reflowbench.estimators.draw import Draw
from reflowbench.evaluation.settings import Evaluation
from reflowbench.evaluation.trial import Trial
from reflowbench.evaluation.yardstick import Yardstick
from reflowbench.methods.independent import Independent
from reflowbench.networks.plain import Plain
from reflowbench.plugins.base import Plugin
from reflowbench.plugins.cost import Cost
from reflowbench.plugins.dataset import Dataset
from reflowbench.plugins.draws import TrainingView, starting_points
from reflowbench.plugins.features import Features
from reflowbench.plugins.method import Context, Method, coupling_batch, coupling_of
from reflowbench.plugins.metric import Metric
from reflowbench.plugins.network import Network
from reflowbench.plugins.sampler import Sampler
from reflowbench.training.cell import Cell
from reflowbench.training.flow import Flow
from reflowbench.training.loop import train
from reflowbench.training.pairs import PairStream
from reflowbench.training.protocol import Training
from reflowbench.training.sampling import Fitter, Teacher
from reflowbench.training.stage import Stage
from reflowbench.training.validation import make_scorer

BATCH, DIM, SIDE, TRAINING_POINTS, STEPS = 64, 3, 16, 512, 3
DATA, CPU = Gaussian(dim=DIM), torch.device("cpu")


class Use(NamedTuple):
    outputs: Sequence[Tensor]
    width: int | None
    """The number of columns that each output should have; None for any."""
    left_its_inputs: bool = True


class _Noise(Dataset):
    pictures: bool
    conditional: bool = False

    def conditional_target(self, n: int, rng: torch.Generator) -> tuple[Tensor, Tensor | None]:
        points = torch.rand(n, SIDE * SIDE if self.pictures else DIM, generator=rng)
        return points, points[:, :2].clone() if self.conditional else None

    def image_shape(self) -> tuple[int, ...] | None:
        return (1, SIDE, SIDE) if self.pictures else None


class _WithStep(Method):
    base: Method = Independent()

    takes_step: ClassVar[bool] = True


@singledispatch
def use(plugin: Plugin, count: int = BATCH, device: str = "cpu") -> Use:
    """On `count` points."""
    raise TypeError(f"{plugin.name} is of no known kind.")


@use.register
def _data_set(data: Dataset, count: int = BATCH, device: str = "cpu") -> Use:
    return Use([end(count, stream("check")) for end in (data.source, data.target)], data.dimension)


@use.register
def _method(method: Method, count: int = BATCH, device: str = "cpu") -> Use:
    inputs, (x0, x1) = couple(method, count, device=device)
    return Use([x0[0], x1[0]], DIM, same(inputs, some_points(count, device=device)))


@use.register
def _sampler(sampler: Sampler, count: int = BATCH, device: str = "cpu") -> Use:
    return sampled(sampler, max(4, sampler.fewest_calls), count, device)


@use.register
def _cost(cost: Cost, count: int = BATCH, device: str = "cpu") -> Use:
    data = _Noise(pictures=isinstance(cost, Features))
    rows = data.target(BATCH, stream("check")).to(device)
    given = rows.clone()
    features = cost.features(given[:count], cost.fitted_to(given, data))
    return Use([features], None, torch.equal(given, rows))


@use.register
def _network(network: Network, count: int = BATCH, device: str = "cpu") -> Use:
    return velocity_after_training(stages_of(network)[0], count, device)


@use.register
def _metric(metric: Metric, count: int = BATCH, device: str = "cpu") -> Use:
    stage, evaluation = _brief(Independent(), DATA, Plain()), Evaluation(points=BATCH, scored=BATCH)
    (state,) = train(stage, [0], CPU)
    yardstick = Yardstick(DATA, make_scorer(DATA, stage.features, CPU), evaluation, 0)
    pairs = PairStream(stage, 0, state, None, CPU)
    trial = Trial(stage.flow(state, CPU), yardstick, evaluation, pairs)

    def shared() -> Iterator[Tensor]:
        yield from (trial.start.points, trial.real, trial.converged.points)

    with torch.no_grad():
        before = [x.clone() for x in shared()]
        values = [float(row.value) for row in metric.measure(trial)]
    return Use([torch.tensor(values)], None, same(before, [*shared()]))


@torch.no_grad()
def sampled(sampler: Sampler, nfe: int, count: int = BATCH, device: str = "cpu") -> Use:
    flow, points = Flow.of_field(lambda x, t: t - x), some_points(device=device)[0][0]
    given = points[:count].clone()
    samples, _ = flow.sample(Draw(given), Fitter(flow, Draw(points)).fit(sampler, nfe))
    return Use([samples.points], DIM, torch.equal(given, points[:count]))


def stages_of(network: Network) -> list[Stage]:
    """With and without a condition and a step length, as far as it says that it takes them."""
    for pictures in (False, True):
        options = product((Independent(), _WithStep()), (False, True))
        stages = [_brief(m, _Noise(pictures=pictures, conditional=c), network) for m, c in options]
        if suited := [stage for stage in stages if not stage.unsuited()]:
            return suited
    raise InputError(f"It takes none of the data that it can be checked on: {stages[0].unsuited()}")


def velocity_after_training(stage: Stage, count: int = BATCH, device: str = "cpu") -> Use:
    """Of the network as it comes back from the store."""
    place = torch.device(device)
    state = Cell.from_bytes(train(stage, [0], place)[0].to_bytes())
    start = starting_points(stage.dataset, "heldout", count, stream("check")).to(place)
    given = start.points.clone()
    velocity = stage.flow(state, place).field(start.condition)(given, 0.5)
    return Use([velocity], stage.dataset.dimension, torch.equal(given, start.points))


def _brief(method: Method, data: Dataset, network: Network) -> Stage:
    training = Training(batch=8).suited_to(network)
    return Stage(method, data, network, training, STEPS, refit_steps=STEPS)


def couple(
    method: Method, batch: int = BATCH, batches: int = 1, device: str = "cpu"
) -> tuple[tuple[Tensor, Tensor], tuple[Tensor, Tensor]]:
    """The inputs, as the method left them, and its pairs; each (batches, batch, DIM)."""
    method = coupling_of(method)
    if coupling_batch(method):
        method = replace(method, **{method.batch_field: batch})
    inputs = some_points(batch, batches, device)
    few = Draw(some_points(device=device)[0][0])
    teacher = Teacher(Flow.of_field(DATA.ideal_field()), all_samplers(), lambda: few)
    ctx = Context(stream("check", device=device), TrainingView(DATA), teacher)
    method.prepare(DATA.target(TRAINING_POINTS, stream("check set")).to(device), ctx)
    return inputs, method.pair_many(*inputs, ctx)


def some_points(batch: int = BATCH, batches: int = 1, device: str = "cpu") -> tuple[Tensor, Tensor]:
    rng = stream("check points")
    x0, x1 = (
        draw(batches * batch, rng).view(batches, batch, DIM) for draw in (DATA.source, DATA.target)
    )
    return x0.to(device), x1.to(device)


def same(ours: Sequence[Tensor], theirs: Sequence[Tensor]) -> bool:
    return all(map(torch.equal, ours, theirs))
