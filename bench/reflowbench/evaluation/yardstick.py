"""What all methods of one seed are measured against: points, floors, baselines and W2²."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, lru_cache, partial

import torch
from torch import Tensor

from reflowbench.core.randomness import stream
from reflowbench.core.terms import CLASSIFIER, SCORE
from reflowbench.estimators.classifier import Classifier
from reflowbench.estimators.draw import Draw
from reflowbench.estimators.measurement import Measurement, average, squared_norm
from reflowbench.estimators.robust import Fence
from reflowbench.estimators.score import Score, Scorer
from reflowbench.estimators.stratified import MAX_DIM, stratified_average, stratified_draw
from reflowbench.estimators.two_sample import TwoSample
from reflowbench.evaluation.settings import Evaluation
from reflowbench.plugins.dataset import Dataset
from reflowbench.plugins.draws import (
    distinct_targets,
    draw_conditions,
    draw_source,
    draw_target,
    has_source_classes,
    of_classes,
    rows_to_hold,
    source_rows,
    splits_of,
    starting_points,
)
from reflowbench.transport.assignment import assign

QUALITY = ("w2", "mmd", "sliced_w2", "energy_distance", "variance_ratio", "precision", "coverage")
MOMENTS = ("mean_gap", "covariance_gap")
# Real rows are cheap to score, and more of them cut the noise of every comparison.
SCORED_ROWS = 8192


@lru_cache(maxsize=1)
def _classifier(scorer: Scorer) -> Classifier:
    return Classifier(scorer.training, scorer.features)


class Yardstick:
    def __init__(self, dataset: Dataset, scorer: Scorer, evaluation: Evaluation, seed: int) -> None:
        self.dataset, self.scorer, self.seed = dataset, scorer, seed
        self.device = device = scorer.training.points.device
        self._points, rng = evaluation.points_for(dataset.dimension), stream(seed, "evaluation")
        self._rows_scored = rows_to_hold(dataset, SCORED_ROWS)
        self._fences = {
            "source": Fence(draw_source(dataset, "train", 2048, stream("fence"))),
            "target": Fence(scorer.training.points),
        }
        self.fixed_sources, self.fixed_targets = (bool(split) for split in splits_of(dataset))
        start = starting_points(dataset, "heldout", max(2 * self._points, evaluation.scored), rng)
        self.start = start[~self._fences["source"].beyond(start.points)].to(device)

        self.heldout = distinct_targets(dataset, "heldout", self._rows_scored, rng).to(device)
        self._summary = scorer.summarise(self.heldout)
        self._classified = self.heldout if self.fixed_targets else self.heldout[: len(self.start)]
        # A repeated point would look like a sharp mode.
        real = self.heldout[~self._fences["target"].beyond(self.heldout.points)]
        real = real.resample(min(self._points, len(real), len(self.start)), rng)
        self.two_sample = TwoSample(dataset.snap(real.points))

    def tame(self, end: str, draw: Draw) -> Draw:
        return self._fences[end].replace_wild(draw, stream("tame"))

    def score(self, samples: Draw, folds: bool = False) -> list[Measurement]:
        score = self.scorer.score(samples, self._summary, self.fixed_sources)
        return self._rows(SCORE, score, folds)

    def classify(self, samples: Draw) -> Measurement:
        return Measurement(CLASSIFIER, *_classifier(self.scorer).auc(samples, self._classified))

    def compare(self, samples: Tensor, metrics: tuple[str, ...]) -> list[Measurement]:
        """With as many held-out points, as the user would get them."""
        samples = self.dataset.snap(samples[: len(self.two_sample.real)])
        return self.two_sample.measure(samples, metrics)

    @cached_property
    def spread_start(self) -> Draw:
        """Starting points for averages over trajectories: stratified, where that helps."""
        dataset, rng = self.dataset, stream(self.seed, "stratified")
        if has_source_classes(dataset) or (
            dataset.dimension > MAX_DIM and len(self.start) % 2 == 0
        ):
            return self.start
        source, dim = partial(self._tame_points, "source"), dataset.dimension
        width = 1 if dataset.classes() else dataset.condition_width
        if not width or dim + width > MAX_DIM:
            points = stratified_draw(source, self._count, dim, rng)
            return Draw(points, draw_conditions(dataset, len(points), rng)).to(self.device)

        def with_conditions(n: int, rng: torch.Generator) -> Tensor:
            conditions = draw_target(dataset, "train", n, rng).condition
            assert conditions is not None
            return torch.column_stack([source(n, rng), conditions])

        rows = stratified_draw(with_conditions, self._count, dim + width, rng)
        given = rows[:, dim].long() if dataset.classes() else rows[:, dim:]
        return Draw(rows[:, :dim].contiguous(), given).to(self.device)

    @cached_property
    def w2_squared(self) -> Measurement:
        dataset, rng = self.dataset, stream(self.seed, "optimum")
        source, target = (partial(self._tame_points, end) for end in ("source", "target"))
        if (known := dataset.w2_squared()) is not None:
            return Measurement("w2_squared", known)
        if transport := dataset.ot_map():
            draws = (source(8192, rng) for _ in range(8))
            costs = torch.cat([squared_norm(transport(x0) - x0) for x0 in draws])
            return Measurement("w2_squared", *average(costs))
        if has_source_classes(dataset):
            return Measurement("w2_squared_estimate", *average(self._costs_by_class(rng)))
        x0, x1 = (
            stratified_draw(end, self._count, dataset.dimension, rng) for end in (source, target)
        )
        costs = squared_norm(x1[assign(x0, x1)] - x0)
        return Measurement("w2_squared_estimate", *stratified_average(costs))

    @cached_property
    def measurements(self) -> list[Measurement]:
        """The rows that every cell of the seed repeats."""
        return [self.w2_squared, *self._baselines()]

    def _costs_by_class(self, rng: torch.Generator) -> Tensor:
        ends = self.tame("target", draw_target(self.dataset, "heldout", self._count, rng))
        starts = of_classes(source_rows(self.dataset, "heldout"), ends.condition, rng)
        assert ends.condition is not None
        classes = (ends.condition == label for label in ends.condition.unique())
        clouds = ((starts[rows], ends.points[rows]) for rows in classes)
        return torch.cat([squared_norm(x1[assign(x0, x1)] - x0) for x0, x1 in clouds])

    def _baselines(self) -> Iterator[Measurement]:
        rng, n = stream(self.seed, "baselines"), len(self.two_sample.real)
        gaussian = self.scorer.gaussian(max(n, self._rows_scored // 2), rng)
        fitted = self.scorer.score(gaussian, self._summary)
        # On a few rows of nearly Gaussian data, a fit beats returning the rows.
        floor = min(self.scorer.floor(self._summary), fitted, key=lambda score: score.value)
        yield from self._rows(f"{SCORE}_floor", floor, folds=True)
        yield from self._rows(f"{SCORE}_gaussian", fitted, folds=True)

        unseen = distinct_targets(self.dataset, "validation", len(self._classified), rng)
        yield replace(self.classify(unseen.to(self.device)), metric=f"{CLASSIFIER}_floor")
        training = self.tame("target", draw_target(self.dataset, "train", n, rng)).points
        training = training.to(self.device)
        mean = gaussian.points.mean(0).expand(n, -1)
        for name, points in {"floor": training, "gaussian": gaussian.points, "mean": mean}.items():
            for row in self.compare(points, QUALITY + MOMENTS * (name == "floor")):
                yield replace(row, metric=f"{row.metric}_{name}")

    def _rows(self, metric: str, score: Score, folds: bool) -> list[Measurement]:
        parts = enumerate(score.folds if folds and self.fixed_targets else ())
        by_fold = (Measurement(f"{metric}_fold", value, part=str(i)) for i, value in parts)
        return [Measurement(metric, score.value, score.stderr), *by_fold]

    @property
    def _count(self) -> int:
        return 2 * min(self._points, max(self._points // 2, 2048))

    def _tame_points(self, end: str, n: int, rng: torch.Generator) -> Tensor:
        if end == "source":
            return self.tame(end, Draw(draw_source(self.dataset, "heldout", n, rng))).points
        return self.tame(end, draw_target(self.dataset, "heldout", n, rng)).points
