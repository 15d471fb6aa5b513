"""Rough seconds and bytes of a worker: for placing jobs, the progress bar, --dry-run and a race."""

import math
from contextlib import suppress
from functools import cached_property

from reflowbench.evaluation.settings import Evaluation
from reflowbench.plugins.draws import training_rows
from reflowbench.plugins.method import coupling_batch
from reflowbench.training.compute import prices
from reflowbench.training.compute.calls import PricedModel
from reflowbench.training.flow import points_at_once
from reflowbench.training.stage import Stage

WORKER_BYTES = 6e8
# Wall seconds for each counted one, with every core busy.
WALL = 1.7
# A GPU launches an operation this much slower than a core does, and computes this much faster.
GPU_LAUNCH, GPU_SPEED = 3, 300
# The network's calls for each point: to choose samplers and snapshots, and to evaluate.
CHOOSING_CALLS, EVALUATING_CALLS = 300, 160
# The judges' own work in each of these.
JUDGING_SECONDS, JUDGING_A_COORDINATE = 0.3, 5e-4


class Estimate:
    """For one seed of a stage, without its teachers."""

    def __init__(self, stage: Stage, evaluation: Evaluation) -> None:
        self.stage, self.evaluation, self.dim = stage, evaluation, stage.dataset.dimension

    def training_seconds(self, device: str = "cpu") -> float:
        stage, batch = self.stage, self.stage.training.batch
        if stage.method.exact_field(stage.dataset):
            return 1e-3
        step = 3 * self._call(batch, device) + batch * prices.drawing_seconds(self.dim)
        if steps := stage.fixed_steps:
            step += batch * self._pair_seconds
        else:
            teacher = stage.teacher()
            steps = round(stage.study_steps * (stage.share - (teacher.share if teacher else 0)))
        choosing = CHOOSING_CALLS * self._pass(stage.validated, device)
        return WALL * (steps * step + (choosing + self._judging) * (stage.share == 1))

    def evaluation_seconds(self, device: str = "cpu") -> float:
        settings = self.evaluation
        points, solvers = settings.points_for(self.dim), len(settings.solvers)
        calls = EVALUATING_CALLS * self._pass(max(2 * points, settings.scored), device)
        calls += solvers * sum(settings.nfe) * self._pass(points, device)
        pairs = 8 * max(points, coupling_batch(self.stage.method) or 0) * self._pair_seconds
        matching = prices.assignment_seconds(solvers * len(settings.nfe), points, self.dim)
        return WALL * (self._judging + calls + matching + pairs)

    def worker_bytes(self) -> float:
        batch, schedule = coupling_batch(self.stage.method) or 0, self.stage.method.schedule()
        block = max(batch, 2**19 // self.dim, 1024) * (1 + (schedule.reuse or 1))
        # A worker holds the data, and the judges some thousands of rows in several forms.
        rows = 2 * (training_rows(self.stage.dataset) or 0) + 40_000
        points = 3 * block + 2 * (schedule.pairs or 0) + rows
        return WORKER_BYTES + 8 * min(batch, 8192) ** 2 + 4 * points * self.dim

    def _pass(self, points: int, device: str) -> float:
        pieces = math.ceil(points / points_at_once(self.dim, device == "cpu"))
        return pieces * self._call(points / pieces, device)

    def _call(self, points: float, device: str) -> float:
        model = self._model
        if device == "cpu":
            return model.seconds(points)
        return GPU_LAUNCH * model.per_call + points * model.per_point / GPU_SPEED

    @property
    def _judging(self) -> float:
        return JUDGING_SECONDS + JUDGING_A_COORDINATE * self.dim

    @cached_property
    def _model(self) -> PricedModel:
        # A network that cannot be called fails in its own job, which says why.
        with suppress(Exception):
            return PricedModel.of(self.stage)
        return PricedModel(0, 0)

    @cached_property
    def _pair_seconds(self) -> float:
        batch = coupling_batch(self.stage.method)
        return prices.assignment_seconds(1, batch, self.dim) / batch if batch else 0
