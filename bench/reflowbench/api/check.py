"""The contract that every plugin keeps. `reflowbench check` and the test suite both run it."""

import pickle
import random
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from reflowbench.core.randomness import seeded, stream
from reflowbench.datasets.gaussian import Gaussian
from reflowbench.errors import InputError
from reflowbench.networks.preconditioned import Preconditioned
from reflowbench.plugins.base import Plugin
from reflowbench.plugins.dataset import Dataset
from reflowbench.plugins.draws import TrainingView, draw_target
from reflowbench.plugins.method import Context, Method, Pairs, coupling_batch, coupling_of, defines
from reflowbench.plugins.registry import Registry, load_entry
from reflowbench.plugins.specs import build
from reflowbench.study.workers.hardware import Slot
from reflowbench.study.workers.local import LocalWorkers, Workers
from reflowbench.study.workers.packing import Packer
from reflowbench.study.workers.work import Failure
from reflowbench.training.flow import Flow
from reflowbench.training.protocol import Training
from reflowbench.training.stage import Stage

BATCH, DIM, TRAINING_POINTS = 64, 3, 512
# The gap between a marginal's distribution function and the data's that noise does not explain.
MARGINAL_LIMIT = 0.1
DATA = Gaussian(dim=DIM)


@dataclass(frozen=True)
class Outcome:
    check: str
    problem: str | None
    """What went wrong and how to mend it; None for a pass."""


def check_file(path: Path) -> Iterator[tuple[str, Outcome]]:
    """The name and outcomes of each method and data set in the file, at its default fields."""
    registry = Registry([path])
    if problem := registry.broken.get(path.resolve()):
        raise InputError(f"Cannot use {path}: {problem}.")
    entries = [e for e in registry.entries if e.path == path.resolve() and e.kind in CHECKS]
    if not entries:
        raise InputError(f"{path} defines no subclass of Method or Dataset.")
    with closing(LocalWorkers([Slot()])) as workers:
        for entry in entries:
            for outcome in check_plugin(build(load_entry(entry), {}), workers):
                yield entry.name, outcome


def check_plugin(plugin: Plugin, workers: Workers) -> Iterator[Outcome]:
    checks = CHECKS["method" if isinstance(plugin, Method) else "data set"]
    if isinstance(plugin, Method) and (defines(plugin, "loss") or defines(plugin, "generate")):
        checks = checks | OBJECTIVE_CHECKS
    for name, (check, remedy) in checks.items():
        try:
            passed = check(plugin, workers) if check is _survives_worker else check(plugin)
        except Exception as error:
            yield Outcome(name, f"{Failure.of(error).error}. {remedy}")
        else:
            yield Outcome(name, None if passed else remedy)


def _couple(
    method: Method, batch: int = BATCH, batches: int = 1, device: str = "cpu"
) -> tuple[tuple[Tensor, Tensor], tuple[Tensor, Tensor]]:
    """The inputs, as the method left them, and its pairs; each (batches, batch, DIM)."""
    method = coupling_of(method)
    if coupling_batch(method):
        method = replace(method, batch=batch)  # type: ignore[call-arg]
    inputs = _inputs(batch, batches, device)
    ctx = Context(
        stream("check", device=device),
        TrainingView(DATA),
        Flow.of_field(DATA.ideal_field()).generate,
    )
    method.prepare(DATA.target(TRAINING_POINTS, stream("check set")).to(device), ctx)
    return inputs, method.pair_many(*inputs, ctx)


def _inputs(batch: int = BATCH, batches: int = 1, device: str = "cpu") -> tuple[Tensor, Tensor]:
    rng = stream("check points")
    x0, x1 = (
        draw(batches * batch, rng).view(batches, batch, DIM) for draw in (DATA.source, DATA.target)
    )
    return x0.to(device), x1.to(device)


def _output(plugin: Plugin, count: int = BATCH, device: str = "cpu") -> tuple[Tensor, Tensor]:
    """A method's pairs or a data set's two ends, each (count, d)."""
    if isinstance(plugin, Dataset):
        return plugin.source(count, stream("check")), plugin.target(count, stream("check"))
    assert isinstance(plugin, Method)
    x0, x1 = _couple(plugin, count, device=device)[1]
    return x0[0], x1[0]


def _has_shapes(plugin: Plugin, count: int = BATCH) -> bool:
    dim = plugin.dimension if isinstance(plugin, Dataset) else DIM
    return all(isinstance(x, Tensor) and x.shape == (count, dim) for x in _output(plugin, count))


def _keeps_device(plugin: Plugin) -> bool:
    on_gpu = (
        torch.cuda.is_available() and isinstance(plugin, Method) and not coupling_of(plugin).on_host
    )
    device = "cuda" if on_gpu else "cpu"
    return all(x.device.type == device for x in _output(plugin, device=device))


def _same(ours: Any, theirs: Any) -> bool:
    return all(map(torch.equal, ours, theirs))


def _leaves_global_state(plugin: Plugin) -> bool:
    def state() -> bytes:
        return pickle.dumps(
            (torch.get_rng_state().numpy(), np.random.get_state(), random.getstate())
        )

    before = state()
    _output(plugin)
    return state() == before


def _keeps_marginals(method: Method) -> bool:
    """By the Kolmogorov distance on each axis."""
    pairs, data = _couple(method, batches=64)[1], _inputs(batches=64)
    for ours, theirs in zip(pairs, data, strict=True):
        ours, theirs = (x.flatten(0, 1).T.sort().values.contiguous() for x in (ours, theirs))
        gaps = torch.searchsorted(ours, theirs) - torch.arange(theirs.shape[1])
        if gaps.abs().max() > MARGINAL_LIMIT * theirs.shape[1]:
            return False
    return True


def _model(method: Method) -> torch.nn.Module:
    return Stage(method, DATA, Preconditioned(), Training(), 1).model()


def _loss(method: Method) -> tuple[Tensor, Pairs, torch.nn.Module]:
    x0, x1 = (x[0] for x in _inputs())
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
    flow, x0 = Flow(_model(method), method), _inputs()[0][0]
    for nfe in (1, 4, 32):
        x1, calls = flow.generate(x0, None, "euler", nfe)
        if calls > nfe or x1.shape != x0.shape or not x1.isfinite().all():
            return False
    return torch.equal(x0, _inputs()[0][0])


def _output_in_worker(plugin: Plugin, device: torch.device, threads: int) -> list[Any]:
    return [x.numpy() for x in _output(plugin)]


def _survives_worker(plugin: Plugin, workers: Workers) -> bool:
    workers.submit(None, Packer().pack(partial(_output_in_worker, plugin)))
    while not (ended := workers.collect()):
        pass
    if isinstance(outcome := ended[0][1], Failure):
        raise RuntimeError(outcome.error)
    return all(np.allclose(a, b, atol=1e-4) for a, b in zip(outcome, _output(plugin), strict=True))


Check = tuple[Callable[..., bool], str]
_SHARED: dict[str, Check] = {
    "shapes": (_has_shapes, "Return tensors with one row a point and one column a coordinate."),
    "dtype": (
        lambda plugin: all(x.dtype == torch.float32 for x in _output(plugin)),
        "Return float32: convert with .float().",
    ),
    "device": (
        _keeps_device,
        "Keep a method's pairs on x0.device, and a data set's points on the CPU.",
    ),
    "finite": (
        lambda plugin: all(x.isfinite().all() for x in _output(plugin)),
        "Some values are NaN or infinite: look for a division by zero or an overflow.",
    ),
    "same seed, same output": (
        lambda plugin: _same(_output(plugin), _output(plugin)),
        "Draw all randomness from the generator that you are given, and keep no global state.",
    ),
    "global random state untouched": (
        _leaves_global_state,
        "Pass generator=ctx.rng (in a data set, generator=rng) to every random call.",
    ),
    "batch of 1": (partial(_has_shapes, count=1), "Handle one point: avoid squeeze() and std()."),
    "a trip through a worker": (
        _survives_worker,
        "Keep fields and cached values picklable, and rely on no state of this process.",
    ),
}
CHECKS: dict[str, dict[str, Check]] = {
    "data set": _SHARED
    | {
        "conditions": (
            lambda data: len(draw_target(data, "train", BATCH, stream("check"))) == BATCH,
            "Give each point a class index or a float vector.",
        )
    },
    "method": _SHARED
    | {
        "inputs untouched": (
            lambda method: _same(_couple(method)[0], _inputs()),
            "Do not change x0 or x1 in place: index them, or clone() first.",
        ),
        "marginals kept": (
            _keeps_marginals,
            "Each end of the pairs must follow its data: use every point equally often on average.",
        ),
    },
}
OBJECTIVE_CHECKS: dict[str, Check] = {
    "loss has a gradient": (_loss_trains, "Return one finite number that depends on the model."),
    "same seed, same loss": (_loss_repeats, "Pass generator=ctx.rng to every random call."),
    "loss leaves its pairs": (
        lambda method: _same(_loss(method)[1][:2], (x[0] for x in _inputs())),
        "Do not change the pairs in place: clone() first.",
    ),
    "generate keeps to its NFE": (
        _generates,
        "Return finite points like x0, in at most nfe calls of the model, and leave x0 as it is.",
    ),
}
