"""The one training loop, for every method and for a stack of seeds."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from time import perf_counter
from typing import Any

import torch
from torch import Tensor

from reflowbench.plugins.dataset import Dataset, Field
from reflowbench.plugins.method import Method
from reflowbench.randomness import stream
from reflowbench.training.frame import fit_frame
from reflowbench.training.ledger import share_out
from reflowbench.training.networks import Network, make_network, stack
from reflowbench.training.pairs import PairStream
from reflowbench.training.protocol import Training
from reflowbench.training.snapshot import Snapshot
from reflowbench.training.stepper import make_stepper

# Inverse distribution functions of the training times.
TIME_DENSITIES: dict[str, Callable[[Tensor], Tensor]] = {
    "uniform": lambda u: u,
    "logit_normal": lambda u: torch.special.ndtri(u).sigmoid(),
    "u_shaped": lambda u: torch.sin(u * (math.pi / 2)).square(),
}


@dataclass(frozen=True)
class Stage:
    """One method on one data set: what a stack of seeds trains on."""

    method: Method
    dataset: Dataset
    training: Training
    study_steps: int

    @property
    def steps(self) -> int:
        return self.method.schedule().steps or self.study_steps

    def teacher(self) -> "Stage | None":
        method = self.method.teacher()
        return replace(self, method=method) if method else None

    def network(self) -> Network:
        return make_network(self.dataset.dimension, self.training)

    def field(self, snapshot: Snapshot, device: torch.device) -> Field:
        """The stage's flow: exact where the method knows it, otherwise as trained."""
        return self.method.exact_field(self.dataset) or snapshot.velocity(self.network(), device)

    def pairs(
        self, seed: int, snapshot: Snapshot, teacher: Snapshot | None, device: torch.device
    ) -> PairStream:
        taught_by = self.teacher()
        device = torch.device("cpu") if self.method.on_host else device
        flow = taught_by.field(teacher, device) if taught_by and teacher else None
        return PairStream(self.method, self.dataset, self.training, seed, snapshot, flow, device)


def train(
    stage: Stage,
    seeds: Sequence[int],
    device: torch.device,
    *,
    teachers: Sequence[Snapshot] = (),
    resume: Sequence[Snapshot] = (),
    seconds: float = math.inf,
    threads: int = 1,
) -> list[Snapshot]:
    """Train each seed, or go on from `resume`; stop at the first block's end after `seconds`.

    `threads` couple the seeds' batches side by side, ahead of a GPU.
    """
    if stage.method.exact_field(stage.dataset):
        return [Snapshot() for _ in seeds]
    start = perf_counter()
    taught: Sequence[Snapshot | None] = teachers or [None] * len(seeds)
    snapshots = list(resume) or [
        Snapshot(ledger=teacher.ledger.inherited()) if teacher else Snapshot() for teacher in taught
    ]
    opening = [replace(snapshot.ledger) for snapshot in snapshots]
    streams = [stage.pairs(*seat, device) for seat in zip(seeds, snapshots, taught, strict=True)]
    with ThreadPoolExecutor(threads) as pool:
        spread = pool.map if threads > 1 and stage.method.on_host else map
        if not resume:
            for pairs, teacher in zip(streams, taught, strict=True):
                _begin(stage, pairs, teacher)
        _optimise(stage, streams, device, spread, deadline=start + seconds)

    share_out(perf_counter() - start, [snapshot.ledger for snapshot in snapshots], opening)
    return snapshots


def _begin(stage: Stage, pairs: PairStream, teacher: Snapshot | None) -> None:
    pairs.prepare()
    inherited = teacher.weights if teacher and stage.method.schedule().warm_start else None
    pairs.snapshot.weights = inherited or stage.network().initial(pairs.rng("weights"))


def _optimise(
    stage: Stage,
    streams: Sequence[PairStream],
    device: torch.device,
    spread: Callable[[Any, Iterable[PairStream]], Iterator[Any]],
    deadline: float,
) -> None:
    training, network, steps = stage.training, stage.network(), stage.steps
    snapshots = [pairs.snapshot for pairs in streams]
    weights = stack([snapshot.weights for snapshot in snapshots], device)
    step = first = len(snapshots[0].losses)
    stepper = make_stepper(network, weights, training, taken=first)
    stepper.state.update(stack([snapshot.optimiser for snapshot in snapshots], device))

    losses, frame = [], None
    while step < steps and (step == first or perf_counter() < deadline):
        block = step // streams[0].block_steps
        count = min(streams[0].block_steps, steps - step)
        paths = spread(lambda pairs, b=block, n=count: _paths(stage, network, pairs, b, n), streams)
        xt, t, velocity = (_gather(part, device) for part in zip(*paths, strict=True))
        frame = frame or stack([snapshot.frame for snapshot in snapshots], device)
        inputs, targets = (x.chunk(count, 2) for x in network.examples(frame, xt, t, velocity))
        rates = (training.rate_at(i, steps, network.dim) for i in range(step, step + count))
        losses.append(torch.stack(list(map(stepper, inputs, targets, rates)), 1))
        step += count

    history = torch.cat(losses, 1).cpu() / training.batch
    for seat, snapshot in enumerate(snapshots):
        snapshot.weights = {name: value.detach()[seat] for name, value in weights.items()}
        scale = snapshot.frame["scale"].item() if snapshot.frame else 1
        snapshot.losses = torch.cat([snapshot.losses, history[seat] * scale**2])
        snapshot.ledger.total_steps += step - first
        unfinished = stepper.state if step < steps else {}
        snapshot.optimiser = {name: value[seat] for name, value in unfinished.items()}
        snapshot.pool = snapshot.pool if step < steps else {}


def _paths(
    stage: Stage, network: Network, pairs: PairStream, block: int, steps: int
) -> tuple[Tensor, Tensor, Tensor]:
    """One seed's Xt (n, d), t (1, n) and X1 - X0 (n, d) for the steps of a block."""
    training = stage.training
    x0, x1 = pairs.block(block, steps * training.batch)
    if block == 0 and network.preconditioned:
        # Every stage takes the first one's draws, so that a warm start finds its teacher's axes.
        rng = stream(pairs.seed, "frame", 0, 0)
        pairs.snapshot.frame = fit_frame(
            pairs.source, pairs.target, (x0, x1), training.path_noise, rng
        )
    # Each gradient batch spreads its times evenly; the pairs are in random order already.
    jitter = torch.rand(steps, training.batch, generator=pairs.rng("times", block))
    quantiles = (torch.arange(training.batch) + jitter).view(-1, 1) / training.batch
    t = TIME_DENSITIES[training.time_density](quantiles).to(x0.device)
    velocity = x1 - x0
    xt = torch.addcmul(x0, t, velocity)
    if training.path_noise:
        noise = torch.randn(xt.shape, generator=pairs.rng("path noise", block))
        xt += training.path_noise * noise.to(xt.device)
    return xt, t.T, velocity


def _gather(per_seed: Sequence[Tensor], device: torch.device) -> Tensor:
    stacked = torch.stack(list(per_seed))
    if stacked.is_cpu and device.type == "cuda":
        # From pinned memory the copy queues behind the last block, and the host runs ahead.
        return stacked.pin_memory().to(device, non_blocking=True)
    return stacked.to(device)
