"""The one training loop, for every method and for a stack of seeds."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from time import perf_counter
from typing import Any

import torch
from torch import Tensor

from reflowbench.core.precision import allow_bfloat16
from reflowbench.core.randomness import seeded, stream
from reflowbench.estimators.draw import as_vectors
from reflowbench.plugins.method import Model, Pairs, defines
from reflowbench.plugins.network import Examples
from reflowbench.training.cell import Cell
from reflowbench.training.compute.budget import open_account
from reflowbench.training.flow import NetworkModel
from reflowbench.training.pairs import PairStream
from reflowbench.training.selection import select
from reflowbench.training.stage import SAFE_EPOCHS, Stage
from reflowbench.training.stepper import GraphStepper, Stepper, parts_of

# Snapshots are taken at these shares of the budget, but not within a stage's first steps.
MARKS = (1 / 64, 1 / 32, 1 / 16, 1 / 8, 1 / 4, 1 / 2, 2**-0.5)
FEWEST_STEPS, FEWEST_IF_OVERFITTING = 200, 50


def stackable(stage: Stage) -> bool:
    """Whether seeds can train as one: a loss of the method's own needs its seed's context."""
    return stage.network.stackable and not defines(stage.method, "loss")


def train(
    stage: Stage,
    seeds: Sequence[int],
    device: torch.device,
    *,
    teachers: Sequence[Cell] = (),
    resume: Sequence[Cell] = (),
    seconds: float = math.inf,
    threads: int = 1,
) -> list[Cell]:
    """Train each seed, or go on from `resume`; stop at the first block's end after `seconds`.

    `threads` couple the seeds' batches side by side, ahead of a GPU.
    """
    if stage.method.exact_field(stage.dataset):
        cells = [Cell(seed=seed) for seed in seeds]
        for cell in cells:
            select(stage, cell, device)
        return cells
    start = perf_counter()
    taught: Sequence[Cell | None] = teachers or [None] * len(seeds)
    cells = list(resume) or [Cell(account=t.account.inherited()) if t else Cell() for t in taught]
    streams = [PairStream(stage, *own, device) for own in zip(seeds, cells, taught, strict=True)]
    for pairs, teacher in zip(streams, taught, strict=True):
        if not resume:
            pairs.cell.seed = pairs.seed
            open_account(pairs, teacher)
        with allow_bfloat16(stage.training.precision == "mixed"):
            pairs.fill_pool(counted=not resume)
    # Only a coupling that had to be timed can give seeds different lengths.
    steps, reuse = min(cell.steps for cell in cells), max(cell.reuse for cell in cells)
    for cell in cells:
        cell.steps, cell.reuse = steps, reuse
    with ThreadPoolExecutor(threads) as pool, allow_bfloat16(stage.training.precision == "mixed"):
        ahead = pool.map if threads > 1 and streams[0].device != device else map
        begun = perf_counter()
        _Stack(stage, streams, taught, device).optimise(ahead, start + seconds)
    stepping = (perf_counter() - begun) / len(cells)
    for cell in cells:
        cell.account.seconds_stepping += stepping
        if cell.finished and cell.losses.isfinite().all():
            select(stage, cell, device)
    for cell in cells:
        cell.account.seconds_wall += (perf_counter() - start) / len(cells)
    return cells


@dataclass
class _Stack:
    stage: Stage
    streams: Sequence[PairStream]
    teachers: Sequence[Cell | None]
    device: torch.device

    def optimise(
        self, ahead: Callable[[Any, Iterable[Any]], Iterator[Any]], deadline: float
    ) -> None:
        stage, training, cells = self.stage, self.stage.training, [s.cell for s in self.streams]
        step = first = len(cells[0].losses)
        steps, block_steps, peak = cells[0].steps, self.streams[0].block_steps, stage.learning_rate
        marks, stepper, losses = self._marks(cells[0]), None, []
        while step < steps and (step == first or perf_counter() < deadline):
            index, count = step // block_steps, min(block_steps, steps - step)
            blocks = list(ahead(partial(PairStream.block, index=index, steps=count), self.streams))
            stepper = stepper or self._stepper(blocks, first)
            rng = stream(self.streams[0].seed, "loss", index, device=self.device)
            self._ctx = self.streams[0].coupler.for_loss(rng)
            with seeded(stream(self.streams[0].seed, "dropout", index), self.device):
                for batch in self._batches(blocks, count):
                    rate = peak * training.rate_factor(step, steps)
                    losses.append(stepper(batch, rate, 1 / (1 + training.average * step)))
                    step += 1
                    if step in marks:
                        self._take_snapshots(stepper, step, step - first)

        assert stepper, "a stage has at least one step"
        history = torch.stack(losses, 1).cpu()
        for i, pairs in enumerate(self.streams):
            cell, account = pairs.cell, pairs.cell.account
            cell.losses = torch.cat([cell.losses, history[i]])
            cell.live = {} if cell.finished else stepper.state(i)
            cell.state = cell.state if pairs.schedule.pairs else pairs.coupler.state
            sample, pair, learn = ((step - first) * price for price in cell.step_seconds)
            account.seconds_sample += sample
            account.seconds_pair += pair
            account.seconds_train += learn
            account.total_steps += step - first

    def _stepper(self, blocks: Sequence[Pairs], taken: int) -> Stepper:
        def loss(model: Model, pairs: Pairs) -> Tensor:
            return self.stage.loss(self._ctx, model, pairs)

        own = zip(self.streams, self.teachers, blocks, strict=True)
        models = [self._model(*seed).to(self.device) for seed in own]
        graphed = self.device.type == "cuda" and stackable(self.stage)
        stepper = (GraphStepper if graphed else Stepper)(models, loss, self.stage.training, taken)
        for i, pairs in enumerate(self.streams if taken else ()):
            for name, tensor in stepper.state(i).items():
                tensor.copy_(pairs.cell.live[name])
        return stepper

    def _model(self, pairs: PairStream, teacher: Cell | None, block: Pairs) -> NetworkModel:
        def sampler(end: str) -> Callable[[int, torch.Generator], Tensor]:
            return lambda n, rng: pairs.draw(end, n, rng).points

        model = self.stage.model(pairs.seed)
        inherited = teacher.weights if teacher and pairs.schedule.warm_start else {}
        # A student may have inputs that its teacher lacks, and the other way round.
        own = model.module.state_dict()
        if inherited and all(own.get(name, x).shape == x.shape for name, x in inherited.items()):
            model.module.load_state_dict(inherited, strict=False)
        elif not pairs.cell.live:
            x0, x1 = (x[: pairs.block_size].cpu() for x in (block.x0, block.x1))
            noise = self.stage.training.path_noise
            given = block.condition
            if given is not None:
                given = as_vectors(given[: len(x1)].cpu(), self.stage.inputs.conditions)
            examples = Examples(
                sampler("source"), sampler("target"), x0, x1, noise, pairs.rng("fit"), given
            )
            self.stage.network.fit(model.module, examples)
        return model

    def _batches(self, blocks: Sequence[Pairs], count: int) -> list[Pairs]:
        def moved(x: Tensor) -> Tensor:
            if x.is_cpu and self.device.type == "cuda":
                # From pinned memory the copy queues behind the last block, and the host runs ahead.
                return x.pin_memory().to(self.device, non_blocking=True)
            return x.to(self.device)

        def steps(seeds: Sequence[Tensor]) -> Sequence[Tensor]:
            split = [moved(x).unflatten(0, (count, -1)) for x in seeds]
            return (torch.stack(split, 1) if len(split) > 1 else split[0]).unbind()

        parts = map(steps, zip(*map(parts_of, blocks), strict=True))
        return [Pairs(*batch) for batch in zip(*parts, strict=True)]

    def _marks(self, cell: Cell) -> set[int]:
        """The steps after which a snapshot is taken: at the same seconds for every method."""
        each = sum(cell.step_seconds)
        opening = cell.account.seconds - len(cell.losses) * each
        # The earliest snapshots matter only where a few rows are soon overfitted.
        marks = [
            share
            for share in MARKS
            if share >= 1 / 8 or 2 * share * self.stage.epochs > SAFE_EPOCHS
        ]
        total = cell.budget or opening + cell.steps * each
        steps = [math.floor((share * total - opening) / each + 1e-3) for share in marks]
        steps += [cell.steps // 6] * bool(cell.account.seconds_teacher)
        fewest = FEWEST_IF_OVERFITTING if self.stage.may_overfit else FEWEST_STEPS
        earlier = (step for step in steps if fewest <= step < cell.steps)
        return {cell.steps, *(earlier if self.stage.is_validated else ())}

    def _take_snapshots(self, stepper: Stepper, step: int, uncharged: int) -> None:
        for i, cell in enumerate(pairs.cell for pairs in self.streams):
            seconds = cell.account.seconds + uncharged * sum(cell.step_seconds)
            cell.add_snapshot(step, seconds, stepper.snapshot(i))
