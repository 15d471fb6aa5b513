"""The stream of pairs of one seed: sampled, coupled and shuffled ahead, a block at a time."""

import math
from collections.abc import Callable
from functools import cached_property

import torch
from torch import Tensor

from reflowbench.core.randomness import draw_rows, stream
from reflowbench.dataio.packed import Packed
from reflowbench.errors import InputError
from reflowbench.estimators.draw import Draw, Pool, concatenate
from reflowbench.estimators.robust import Fence
from reflowbench.plugins.draws import (
    draw_source,
    draw_target,
    has_source_classes,
    of_classes,
    rows_to_hold,
    source_rows,
    splits_of,
)
from reflowbench.plugins.method import Pairs, coupling_batch, coupling_of, defines, lineage
from reflowbench.training.cell import Cell
from reflowbench.training.coupler import Coupler
from reflowbench.training.sampling import Teacher
from reflowbench.training.stage import Stage

# What `prepare` is given where a data set has no finite training set.
PREPARED_POINTS = 4096
# The harness's own entries among a method's records.
COST_RECORD, WILD_RECORD = "<coupling_cost>", "<wild_share>"
# Inverse distribution functions of the training times.
TIME_DENSITIES: dict[str, Callable[[Tensor], Tensor]] = {
    "uniform": lambda u: u,
    "logit_normal": lambda u: torch.special.ndtri(u).sigmoid(),
    # The density is 1/4 + 3t/2: most on the detail near the target, and enough for a first step.
    "late": lambda u: ((1 + 48 * u).sqrt() - 1) / 6,
    "u_shaped": lambda u: torch.sin(u * (math.pi / 2)).square(),
}
Drawer = Callable[[int, torch.Generator], Draw]


class PairStream:
    """It keeps its state, its records and its counts in `cell`."""

    def __init__(
        self,
        stage: Stage,
        seed: int,
        cell: Cell,
        teacher: Cell | None,
        device: torch.device,
    ) -> None:
        self.stage, self.seed, self.cell = stage, seed, cell
        self.schedule, dataset, batch = stage.method.schedule(), stage.dataset, stage.training.batch
        self.device = torch.device("cpu") if coupling_of(stage.method).on_host else device
        taught_by = stage.teacher()
        self.teacher: Teacher | None = None
        if taught_by and teacher:
            self.teacher = taught_by.teaching(teacher, cell, self.device)
        self.coupler = Coupler(stage, self.teacher, cell.state, cell.records, self.device)
        cell.records = self.coupler.ctx.records
        self._depth = len(lineage(stage.method)) - 1
        self._pool: tuple[Tensor, Draw] | None = None

        self._draw: dict[str, Drawer] = {
            "source": lambda n, rng: Draw(draw_source(dataset, "train", n, rng)),
            "target": lambda n, rng: draw_target(dataset, "train", n, rng),
        }
        self._fences = {
            end: Fence(draw(rows_to_hold(dataset, PREPARED_POINTS), stream("fence")).points)
            for end, draw in self._draw.items()
        }
        split = splits_of(dataset)[1]
        self._training_set: Pool | None = split["train"] if split else None
        self._starts = source_rows(dataset, "train") if has_source_classes(dataset) else None
        if count := stage.training.points:
            fixed = {
                end: draw(count, stream(seed, f"{end} set")) for end, draw in self._draw.items()
            }
            self._draw = {end: rows.resample for end, rows in fixed.items()}
            self._training_set = fixed["target"]
            self._starts = self._starts and self._starts.resample(count, stream(seed, "source set"))

        # Data come in chunks whose size no method affects, so that all methods see the same points.
        self._chunk = min(max(2 ** (19 - math.ceil(math.log2(dataset.dimension))), 1024), 16384)
        self.block_size = self.coupler.whole_batches(max(self._chunk, batch))

    @property
    def reuse(self) -> int:
        return self.schedule.reuse or self.cell.reuse

    @property
    def block_steps(self) -> int:
        return self.block_size * self.reuse // self.stage.training.batch

    @cached_property
    def training_set(self) -> Pool:
        return self._training_set or self.draw("target", PREPARED_POINTS, stream(self.seed, "set"))

    def _tame(self, rows: Draw) -> Draw:
        kept = rows[~self._fences["target"].beyond(rows.points)]
        classes = self.stage.dataset.classes()
        if classes and rows.condition is not None and kept.condition is not None:
            for label in set(rows.condition.tolist()) - set(kept.condition.tolist()):
                raise InputError(
                    f"The class {classes[label]!r} lies so far from the others that its rows pass "
                    "for stray values. Give it a flow of its own, or transform the data."
                )
        return kept

    def rng(self, purpose: str, index: int = 0, on_device: bool = False) -> torch.Generator:
        device = self.device if on_device else "cpu"
        return stream(self.seed, purpose, self._depth, index, device=device)

    def draw(self, end: str, n: int, rng: torch.Generator) -> Draw:
        """Training points, but no wild ones: their gradients would rule."""
        return self._fences[end].replace_wild(self._draw[end](n, rng), rng)

    def rows_to_prepare(self) -> Draw:
        """The training set without its wild rows. Pictures are unpacked only as far as needed."""
        pool, method = self.training_set, self.stage.method
        preparing = (one for one in (method, coupling_of(method)) if defines(one, "prepare"))
        if isinstance(pool.points, Packed) and all(one.prepares_on_sample for one in preparing):
            count = min(rows_to_hold(self.stage.dataset, PREPARED_POINTS), len(pool))
            rows = pool.resample(count, stream("prepared"))
        else:
            rows = pool[:]
        if len(kept := self._tame(rows)) < len(rows):
            self.coupler.ctx.record(WILD_RECORD, 1 - len(kept) / len(rows))
        return kept

    def prepare(self, rows: Draw) -> None:
        self.coupler.prepare(rows, self.rng("prepare", on_device=True))
        self.cell.state = self.coupler.state

    def fill_pool(self, counted: bool) -> None:
        """Make the pairs that the schedule keeps. No checkpoint holds them: resuming redoes it."""
        if count := self.schedule.pairs:
            starts = range(0, count, self.block_size)
            blocks = [
                self._fresh(i, min(self.block_size, count - at), counted)
                for i, at in enumerate(starts)
            ]
            sources, targets = zip(*blocks, strict=True)
            self._pool = torch.cat(sources)[:count], concatenate(list(targets))[:count]

    def block(self, index: int, steps: int) -> Pairs:
        """The gradient batches of that many steps, one after another."""
        training = self.stage.training
        count = steps * training.batch
        x0, targets = self._pool or self._fresh(index, math.ceil(count / self.reuse))
        if not self._pool:
            self.cell.state = self.coupler.state
        rows = draw_rows(torch.arange(len(x0)), count, self.rng("shuffle", index)).to(x0.device)
        x0, targets = x0[rows], targets[rows]
        # Each gradient batch spreads its times evenly; the pairs are in random order already.
        rng = self.rng("times", index)
        jitter = torch.rand(steps, training.batch, generator=rng)
        strata = torch.arange(training.batch)
        if defines(self.stage.method, "loss"):
            # From a random start, or a loss that takes every fourth pair would never meet most.
            strata = (strata + torch.randint(len(strata), (steps, 1), generator=rng)) % len(strata)
        quantiles = (strata + jitter).view(-1, 1) / training.batch
        t = TIME_DENSITIES[self.schedule.time_density or training.time_density](quantiles).to(
            x0.device
        )
        xt = x0.lerp(targets.points, t)
        if training.path_noise:
            noise = torch.randn(xt.shape, generator=self.rng("path noise", index))
            xt += training.path_noise * noise.to(xt.device)
        return Pairs(x0, targets.points, t, xt, targets.condition)

    def _fresh(self, index: int, count: int, counted: bool = True) -> tuple[Tensor, Draw]:
        """At least `count` new pairs."""
        coupler, account = self.coupler, self.cell.account
        count, start = coupler.whole_batches(count), index * self.block_size
        targets = self._points("target", start, count)
        if self._starts:
            sources = of_classes(self._starts, targets.condition, self.rng("source", index))
        else:
            sources = self._points("source", start, count).points
        x0, targets = coupler.couple(sources, targets, self.rng("pair", index, on_device=True))
        if counted:
            costs = (targets.points - x0).square_().view(-1, coupler.batch * x0.shape[1]).sum(1)
            coupler.ctx.record(COST_RECORD, costs / coupler.batch)
            account.solves += len(costs) if coupling_batch(self.stage.method) else 0
            account.teacher_calls += coupler.ctx.teacher_calls
        coupler.ctx.teacher_calls = 0
        return x0, targets

    def _points(self, end: str, start: int, count: int) -> Draw:
        """Points start to start + count of an endless sequence."""
        first, offset = divmod(start, self._chunk)
        chunks = range(first, math.ceil((start + count) / self._chunk))
        points = concatenate([self.draw(end, self._chunk, self.rng(end, i)) for i in chunks])
        return points[offset : offset + count]
