"""One flow under evaluation. What several metrics need is computed once, when first asked for."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from reflowbench.core.randomness import stream
from reflowbench.core.terms import CHOSEN, SAMPLING
from reflowbench.dataio.packed import Packed
from reflowbench.errors import ConvergenceError
from reflowbench.estimators.draw import Draw, take
from reflowbench.estimators.neighbours import nearest_rows
from reflowbench.evaluation import paths
from reflowbench.evaluation.settings import Evaluation
from reflowbench.evaluation.yardstick import Yardstick
from reflowbench.plugins.dataset import Field, Part
from reflowbench.plugins.draws import (
    distinct_targets,
    draw_source,
    draw_target,
    has_source_classes,
    of_classes,
    source_rows,
)
from reflowbench.training.flow import Flow
from reflowbench.training.pairs import PairStream

FEWEST_BATCHES = 8
COPY_POINTS = 256


class Nearest(NamedTuple):
    """The training row nearest each sample, their distances, and those of unseen real rows."""

    rows: Tensor
    of_samples: Tensor
    of_unseen: Tensor


class CoupledPoints(NamedTuple):
    """(batches, n, d) twice, and the conditions of all of them in a row."""

    x0: Tensor
    x1: Tensor
    condition: Tensor | None


@dataclass
class Trial:
    flow: Flow
    yardstick: Yardstick
    evaluation: Evaluation
    stream: PairStream | None = None
    """The pairs that the flow was trained on, where they are known."""
    _samples: dict[tuple[str, int], tuple[Draw, int]] = field(default_factory=dict)

    def has(self, need: str) -> bool:
        return {"trajectories": self.flow.has_velocity, "pairs": bool(self.stream)}.get(need, True)

    @property
    def start(self) -> Draw:
        """Fresh source points, and the conditions that their samples are asked to meet."""
        return self.yardstick.start

    @property
    def real(self) -> Tensor:
        """Held-out targets."""
        return self.yardstick.two_sample.real

    @cached_property
    def velocity(self) -> Field:
        """For the points of `start`, or the first so many of them."""
        return self.flow.field(self.start.condition)

    def samples(self, nfe: int, solver: str = "euler") -> tuple[Draw, int]:
        """Samples from `start` within that many network calls, and the calls that they took.

        The solver "chosen" is the sampler that validation chose.
        """
        if solver == CHOSEN:
            chosen = self.flow.chosen(nfe)
            solver, nfe = CHOSEN if chosen.sampler else "euler", chosen.nfe
        if (solver, nfe) not in self._samples:
            # Only those that are scored need more points than are compared one to one.
            start = self.start if solver in ("euler", CHOSEN) else self.start[: len(self.real)]
            if solver == CHOSEN:
                samples, calls = self.flow.sample(start, self.flow.chosen(nfe))
            else:
                x1, calls = self.flow.generate(start.points, start.condition, solver, nfe)
                samples = Draw(x1, start.condition)
            if not samples.points.square().sum(1).isfinite().all():
                raise ConvergenceError(f"The flow diverged under {solver} at NFE {nfe}.")
            self._samples[solver, nfe] = samples, calls
        return self._samples[solver, nfe]

    @cached_property
    def converged(self) -> Draw:
        """Samples with no limit on the network calls."""
        if self.flow.has_own_sampler:
            return self.samples(SAMPLING["many"])[0]
        return Draw(self.trajectories.end, self.start.condition)

    @cached_property
    def probes(self) -> paths.Convergence:
        """A few trajectories, solved more finely than is needed."""
        z0, spread = self.start.points[: self.evaluation.probes], self.yardstick.two_sample.spread
        return paths.converge(self.velocity, z0, spread, self.evaluation.convergence)

    @cached_property
    def trajectories(self) -> paths.Paths:
        return paths.trace(self.velocity, self.start.points, self.probes.steps)

    @cached_property
    def training_rows(self) -> Tensor | Packed | None:
        """What the flow was trained on, as the user has it; None if it was not trained here."""
        if not (self.stream and self.stream.cell.weights):
            return None
        rows = self.stream.training_set.points
        return rows if isinstance(rows, Packed) else self.yardstick.dataset.snap(rows)

    @cached_property
    def nearest(self) -> Nearest | None:
        """One scan of the training rows, for some of the best samples and some validation rows."""
        if (training := self.training_rows) is None:
            return None
        dataset, rng = self.yardstick.dataset, stream(self.yardstick.seed, "copies")
        samples = self.samples(SAMPLING["many"], CHOSEN)[0].points[:COPY_POINTS]
        unseen = distinct_targets(dataset, "validation", COPY_POINTS, rng).points.to(samples)
        distances, rows = nearest_rows(dataset.snap(torch.cat([samples, unseen])), training)
        return Nearest(rows[: len(samples)], *distances.tensor_split([len(samples)]))

    @cached_property
    def pairs(self) -> CoupledPoints:
        """Held-out points, coupled as in training."""
        return self.coupled("heldout")

    def coupled(self, part: Part) -> CoupledPoints:
        assert self.stream, "a metric that reads pairs must name them in `needs`"
        coupler, dataset = self.stream.coupler, self.yardstick.dataset
        wanted = min(self.evaluation.points * (8 if dataset.dimension <= 16 else 2), 16384)
        batches = max(2 * math.ceil(wanted / coupler.batch / 2), FEWEST_BATCHES)
        kept, count = min(math.ceil(wanted / batches), coupler.batch), batches * coupler.batch
        rng, device = self.stream.rng("held-out pairs"), self.start.points.device
        sources = self.yardstick.tame("source", Draw(draw_source(dataset, part, count, rng)))
        targets = self.yardstick.tame("target", draw_target(dataset, part, count, rng))
        if has_source_classes(dataset):
            sources = Draw(of_classes(source_rows(dataset, part), targets.condition, rng))
        x0, targets = coupler.couple(sources.points, targets, self.stream.rng("held-out", 0, True))
        # A method may return its pairs sorted, so those kept are chosen at random.
        chosen = torch.rand(batches, coupler.batch, generator=rng).argsort(1)[:, :kept]
        rows = take(torch.arange(count).view(batches, -1, 1), chosen).flatten().to(device)
        x0, targets = x0.to(device)[rows], targets.to(device)[rows]
        x0, x1 = (x.view(batches, kept, -1) for x in (x0, targets.points))
        return CoupledPoints(x0, x1, targets.condition)
