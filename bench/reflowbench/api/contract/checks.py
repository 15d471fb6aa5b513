"""What is asked of each kind of plugin, and how to mend a failure."""

import pickle
import random
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from reflowbench.api.contract.uses import (
    BATCH,
    CPU,
    DATA,
    TRAINING_POINTS,
    Use,
    couple,
    same,
    sampled,
    some_points,
    stages_of,
    use,
    velocity_after_training,
)
from reflowbench.core.randomness import seeded, stream
from reflowbench.core.terms import LADDER
from reflowbench.networks.preconditioned import Preconditioned
from reflowbench.plugins.base import Plugin
from reflowbench.plugins.cost import Cost
from reflowbench.plugins.draws import TrainingView, draw_target, starting_points
from reflowbench.plugins.method import Context, Method, Pairs, Schedule, coupling_of, defines
from reflowbench.plugins.network import Examples, Network
from reflowbench.plugins.registry import kind_of
from reflowbench.plugins.sampler import Sampler
from reflowbench.training.flow import Flow
from reflowbench.training.loop import train
from reflowbench.training.protocol import Training
from reflowbench.training.sampling import Candidates
from reflowbench.training.stage import Stage

Check = tuple[Callable[..., bool], str]
# The gap between a marginal's distribution function and the data's that noise does not explain.
MARGINAL_LIMIT = 0.1


def checks_of(plugin: Plugin) -> dict[str, Check]:
    checks = _ALL | _BY_KIND[str(kind_of(type(plugin)))]
    if isinstance(plugin, Method) and (defines(plugin, "loss") or defines(plugin, "generate")):
        checks |= _OBJECTIVE
    return checks


def _fits(found: Use, count: int = BATCH) -> bool:
    return all(x.ndim == 2 and x.shape == (count, found.width or x.shape[1]) for x in found.outputs)


def _is_finite(found: Use) -> bool:
    return all(x.isfinite().all() for x in found.outputs)


def _keeps_device(plugin: Plugin) -> bool:
    on_host = coupling_of(plugin).on_host if isinstance(plugin, Method) else False
    movable = isinstance(plugin, Method | Sampler | Cost | Network) and not on_host
    device = "cuda" if movable and torch.cuda.is_available() else "cpu"
    return all(x.device.type == device for x in use(plugin, device=device).outputs)


def _leaves_global_state(plugin: Plugin) -> bool:
    def state() -> bytes:
        return pickle.dumps(
            (torch.get_rng_state().numpy(), np.random.get_state(), random.getstate())
        )

    before = state()
    use(plugin)
    return state() == before


def _keeps_marginals(method: Method) -> bool:
    """By the Kolmogorov distance on each axis."""
    pairs, data = couple(method, batches=64)[1], some_points(batches=64)
    for ours, theirs in zip(pairs, data, strict=True):
        ours, theirs = (x.flatten(0, 1).T.sort().values.contiguous() for x in (ours, theirs))
        gaps = torch.searchsorted(ours, theirs) - torch.arange(theirs.shape[1])
        if gaps.abs().max() > MARGINAL_LIMIT * theirs.shape[1]:
            return False
    return True


def _model(method: Method) -> torch.nn.Module:
    return Stage(method, DATA, Preconditioned(), Training(), 1).model()


def _loss(method: Method) -> tuple[Tensor, Pairs, torch.nn.Module]:
    x0, x1 = (x[0] for x in some_points())
    t, model = torch.linspace(0.01, 0.99, BATCH)[:, None], _model(method)
    pairs, ctx = Pairs(x0, x1, t, x0.lerp(x1, t)), Context(stream("check"), TrainingView(DATA))
    method.prepare(DATA.target(TRAINING_POINTS, stream("check set")), ctx)
    return method.loss(model, pairs, ctx), pairs, model


def _loss_trains(method: Method) -> bool:
    loss, _, model = _loss(method)
    loss.backward()
    gradients = [p.grad for p in model.parameters() if p.grad is not None]
    return all(g.isfinite().all() for g in gradients) and any(g.any() for g in gradients)


def _loss_repeats(method: Method) -> bool:
    def under(global_seed: int) -> Tensor:
        with seeded(stream(global_seed)):
            return _loss(method)[0]

    return torch.equal(under(0), under(1))


@torch.no_grad()
def _generates(method: Method) -> bool:
    flow, x0 = Flow(_model(method), method), some_points()[0][0]
    for nfe in (1, 4, 32):
        x1, calls = flow.generate(x0, None, "euler", nfe)
        if calls > nfe or x1.shape != x0.shape or not x1.isfinite().all():
            return False
    return torch.equal(x0, some_points()[0][0])


def _samples_within_each_nfe(sampler: Sampler) -> bool:
    every = Candidates((sampler,), (sampler,))
    uses = (sampled(variant, nfe) for nfe in LADDER for variant in dict.fromkeys(every.at(nfe)))
    return all(_fits(found) and _is_finite(found) for found in uses)


def _maps_each_row_alone(cost: Cost) -> bool:
    (few,), (all_rows,) = use(cost, 2).outputs, use(cost).outputs
    return torch.allclose(few, all_rows[:2], rtol=1e-3, atol=1e-3)


def _takes_all_inputs(network: Network) -> bool:
    return all(_is_finite(velocity_after_training(stage)) for stage in stages_of(network)[1:])


@torch.no_grad()
def _stores_its_fit(network: Network) -> bool:
    stage, rng = stages_of(network)[0], stream("check")
    data, fitted, loaded = stage.dataset, stage.model().eval(), stage.model().eval()
    x0, x1 = data.source(TRAINING_POINTS, rng), data.target(TRAINING_POINTS, rng)
    network.fit(fitted.module, Examples(data.source, data.target, x0, x1, 0, rng))
    loaded.load_state_dict(fitted.state_dict())
    start = starting_points(data, "heldout", BATCH, rng)
    return torch.equal(
        *(Flow(m).field(start.condition)(start.points, 0.5) for m in (fitted, loaded))
    )


def _stacks(network: Network) -> bool:
    states = train(stages_of(network)[0], [0, 1], CPU) if network.stackable else []
    return all(state.losses.isfinite().all() for state in states)


_ALL: dict[str, Check] = {
    "finite": (
        lambda plugin: _is_finite(use(plugin)),
        "Some values are NaN or infinite: look for a division by zero or an overflow.",
    ),
    "inputs untouched": (
        lambda plugin: use(plugin).left_its_inputs,
        "Do not change what you are given in place: index it, or clone() first.",
    ),
    "same seed, same output": (
        lambda plugin: same(use(plugin).outputs, use(plugin).outputs),
        "Draw all randomness from a seeded generator, and keep no global state.",
    ),
    "global random state untouched": (
        _leaves_global_state,
        "Pass a generator to every random call: a method has ctx.rng, and a data set rng.",
    ),
}
_POINTS: dict[str, Check] = {
    "shapes": (
        lambda plugin: _fits(use(plugin)),
        "Return tensors with one row a point and one column a coordinate.",
    ),
    "dtype": (
        lambda plugin: all(x.dtype == torch.float32 for x in use(plugin).outputs),
        "Return float32: convert with .float().",
    ),
    "device": (_keeps_device, "Keep to the device of your input. A data set draws on the CPU."),
    "batch of 1": (
        lambda plugin: _fits(use(plugin, 1), 1),
        "Handle one point: avoid squeeze() and std().",
    ),
}
_BY_KIND: dict[str, dict[str, Check]] = {
    "data set": {
        **_POINTS,
        "conditions": (
            lambda data: len(draw_target(data, "train", BATCH, stream("check"))) == BATCH,
            "Give each point a class index or a float vector.",
        ),
    },
    "method": {
        **_POINTS,
        "marginals kept": (
            _keeps_marginals,
            "Each end of the pairs must follow its data: use every point equally often on average.",
        ),
        "schedule": (
            lambda method: isinstance(method.schedule(), Schedule),
            "Return an rb.Schedule.",
        ),
    },
    "sampler": {
        **_POINTS,
        "keeps to its NFE": (
            _samples_within_each_nfe,
            "Each variant must return finite points like x0 in at most nfe calls. Set fewest_calls "
            "if it needs more than one.",
        ),
    },
    "cost": {
        **_POINTS,
        "each row alone": (
            _maps_each_row_alone,
            "A point's features must not depend on its batch: learn any mean or scale in fit.",
        ),
    },
    "network": {
        **_POINTS,
        "conditions and step lengths": (
            _takes_all_inputs,
            "Take the keywords condition and step where `inputs` says so, or define unsuited.",
        ),
        "fit is stored": (_stores_its_fit, "Keep what fit learns in the module's buffers."),
        "stacks if it says so": (_stacks, "It must work under torch.vmap, or not set stackable."),
    },
    "metric": {
        "measures something": (
            lambda metric: len(use(metric).outputs[0]) > 0,
            "Yield at least one rb.Measurement.",
        )
    },
}
_OBJECTIVE: dict[str, Check] = {
    "loss has a gradient": (_loss_trains, "Return one finite number that depends on the model."),
    "same seed, same loss": (_loss_repeats, "Pass generator=ctx.rng to every random call."),
    "loss leaves its pairs": (
        lambda method: same(_loss(method)[1][:2], [x[0] for x in some_points()]),
        "Do not change the pairs in place: clone() first.",
    ),
    "generate keeps to its NFE": (
        _generates,
        "Return finite points like x0, in at most nfe calls of the model, and leave x0 as it is.",
    ),
}
