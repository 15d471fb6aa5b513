"""What a stage's steps cost, and how many of them its budget buys. All is priced on the CPU."""

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import torch

from reflowbench.core.ode import clustered_times
from reflowbench.core.randomness import seeded, stream
from reflowbench.core.terms import LADDER
from reflowbench.plugins.method import Context, Method, Pairs, defines
from reflowbench.plugins.sampler import FinePaths
from reflowbench.training.cell import Cell
from reflowbench.training.compute import prices
from reflowbench.training.compute.calls import PricedModel
from reflowbench.training.compute.meter import Meter
from reflowbench.training.coupler import Coupler
from reflowbench.training.flow import Flow
from reflowbench.training.pairs import PairStream
from reflowbench.training.sampling import FINE_CALLS, Teacher
from reflowbench.training.stage import Stage
from reflowbench.training.stepper import Stepper
from reflowbench.training.validation import few_points

CPU = torch.device("cpu")
PROBED_POINTS = 2048
# CPU seconds outside torch that may be noise: in the probe of a coupling, and in `prepare`.
PROBE_NOISE, PREPARE_NOISE = 0.002, 0.1
# However dear its pairs, a stage takes this share of its plain steps, and so overspends.
LEAST_SHARE = 0.1
SLACK = 0.015
# A sampler whose fitting would cost more than this share of the budget is not tried.
FITTING_SHARE = 0.1
# Pairs are reused until they take at most this share of a step, but no more than so often.
PAIRING_SHARE, MOST_REUSE = 0.2, 16
# A block holds every use of its pairs, and reuse may not swell it beyond this many values.
BLOCK_VALUES = 2**25


def open_account(pairs: PairStream, teacher: Cell | None) -> None:
    """Prepare the method, charge it for that and for any pool, and fix its number of steps."""
    stage, cell, schedule = pairs.stage, pairs.cell, pairs.schedule
    batch, plain = stage.training.batch, _step_seconds(replace(stage, method=Method()), pairs)
    # Beside a larger model's step, whatever is not the network's work weighs less.
    weight = plain / (stage.training.step_seconds or plain)
    prepare = partial(pairs.prepare, pairs.rows_to_prepare())
    cell.account.seconds_pair += weight * sum(_charge(prepare, pairs.coupler.ctx, PREPARE_NOISE))
    drawing = weight * prices.drawing_seconds(stage.dataset.dimension)
    taught_by = stage.teacher()
    flow = taught_by.teaching(teacher, cell, CPU) if taught_by and teacher else None
    solving, teaching = _pairing_seconds(pairs, flow)
    pairing = weight * solving + teaching
    cell.account.seconds_pair += pairing * (schedule.pairs or 0)
    learning = _step_seconds(stage, pairs, flow) if defines(stage.method, "loss") else plain
    fresh = 0 if schedule.pairs else batch * pairing
    if schedule.reuse is None and stage.training.equal == "compute":
        cell.reuse = _least_reuse(pairs, fresh / (batch * drawing + learning))
        if cell.reuse > 1:
            pairs.coupler.ctx.record("reuse", cell.reuse)
    cell.step_seconds = (batch * drawing, fresh / pairs.reuse, learning)

    plain_steps = stage.study_steps * stage.share
    budget = plain_steps * (batch * drawing + plain)
    if stage.share == 1 and not stage.refit_steps:
        _charge_fitting(stage, cell, FITTING_SHARE * budget)
    affordable = math.floor((budget - cell.account.seconds) / sum(cell.step_seconds) + 1e-6)
    # Handing points over costs next to nothing, and must not cost plain training its last steps.
    close = affordable >= (1 - SLACK) * plain_steps
    affordable = max(affordable, math.floor(plain_steps)) if close else affordable
    cell.steps = stage.fixed_steps or max(affordable, math.ceil(LEAST_SHARE * plain_steps))
    cell.budget = budget if stage.training.equal == "compute" else None


def _least_reuse(pairs: PairStream, relative_cost: float) -> int:
    """`relative_cost` is that of a step's fresh pairs, over that of the rest of the step."""
    needed = math.ceil(relative_cost * (1 - PAIRING_SHARE) / PAIRING_SHARE)
    room = BLOCK_VALUES // (pairs.block_size * pairs.stage.dataset.dimension)
    return max(min(needed, room, MOST_REUSE), 1)


@torch.no_grad()
def _charge_fitting(stage: Stage, cell: Cell, most: float) -> None:
    """A sampler that learns is paid for once at each number of calls, and so are its paths."""
    fits = {
        (one.name, nfe): one for nfe in LADDER for one in stage.samplers.at(nfe) if one.is_fitted
    }
    flow = Flow(model := PricedModel.of(stage), stage.method)
    if not (fits and flow.has_velocity):
        return

    def price(work: Callable[[], object]) -> float:
        model.spent = 0
        return Meter.of(work).counted + model.spent

    start, costs = few_points(stage.dataset, 0, stage.validated), defaultdict[str, float](float)
    velocity, times = flow.field(start.condition), clustered_times(FINE_CALLS)
    # What a fit costs does not depend on where the paths lead.
    paths = FinePaths(times, [start.points] * len(times))
    solving = FINE_CALLS * price(partial(velocity, start.points, 0.5))
    with seeded(stream("probe")):
        for (name, nfe), sampler in fits.items():
            costs[name] += price(partial(sampler.fit, velocity, paths, nfe))
    cell.unaffordable = sorted(name for name, cost in costs.items() if solving + cost > most)
    if paid := [cost for name, cost in costs.items() if name not in cell.unaffordable]:
        cell.account.seconds_train += solving + sum(paid)


def _charge(work: Callable[[], object], ctx: Context, noise: float) -> tuple[float, float]:
    """The seconds that were counted or declared, and those that had to be timed."""
    ctx.charged = None
    meter = Meter.of(work)
    return meter.counted + (ctx.charged or 0), meter.timed(noise) if ctx.charged is None else 0


def _pairing_seconds(pairs: PairStream, teacher: Teacher | None) -> tuple[float, float]:
    """Per pair, apart from the teacher's calls and for them. A copy of the state is tried."""
    stage = pairs.stage
    # Classes cut a block into smaller batches, so a smaller trial would find them too cheap.
    count = (
        pairs.block_size if stage.dataset.classes() else pairs.coupler.whole_batches(PROBED_POINTS)
    )
    x0, targets = (pairs.draw(end, count, stream("probe", end)) for end in ("source", "target"))

    model, taught_by = PricedModel(0, 0), stage.teacher()
    if teacher and taught_by:
        # Its sampler is chosen at the first call, where it trains, and choosing is not charged.
        few = pairs.coupler.batch
        coupler = Coupler(stage, pairs.teacher, pairs.cell.state, {}, pairs.device)
        coupler.couple(x0.points[:few], targets[:few], stream("probe", device=pairs.device))
        if teacher.flow.method:
            model = PricedModel.of(taught_by)
            teacher = replace(teacher, flow=replace(teacher.flow, model=model))

    def trial() -> tuple[float, float]:
        coupler, model.spent = Coupler(stage, teacher, pairs.cell.state, {}, CPU), 0
        work = partial(coupler.couple, x0.points, targets, stream("probe"))
        return _charge(work, coupler.ctx, PROBE_NOISE)

    counted, timed = trial()
    # A first call may import or compile.
    return (counted + (timed and min(trial()[1], trial()[1]))) / count, model.spent / count


def _step_seconds(stage: Stage, pairs: PairStream, teacher: Teacher | None = None) -> float:
    rng, batch = stream("probe"), stage.training.batch
    x0, targets = (pairs.draw(end, batch, rng) for end in ("source", "target"))
    t = torch.rand(batch, 1, generator=rng)
    example = Pairs(
        x0.points, targets.points, t, x0.points.lerp(targets.points, t), targets.condition
    )
    ctx = Coupler(stage, teacher, pairs.cell.state, {}, CPU).for_loss(rng)
    stepper = Stepper([stage.model()], partial(stage.loss, ctx), stage.training, 0)
    with seeded(rng):
        return _charge(lambda: stepper(example, 0, 1), ctx, math.inf)[0]
