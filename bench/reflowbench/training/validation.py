"""Scoring snapshots on validation rows, and choosing among them."""

import math
from functools import cached_property

import torch
from torch import Tensor

from reflowbench.core.precision import full_precision
from reflowbench.core.randomness import stream
from reflowbench.core.terms import SAMPLING
from reflowbench.estimators.draw import Draw
from reflowbench.estimators.embedding import ROWS
from reflowbench.estimators.score import Scorer
from reflowbench.plugins.cost import Cost
from reflowbench.plugins.dataset import Dataset
from reflowbench.plugins.draws import distinct_targets, rows_to_hold, starting_points, training_rows
from reflowbench.training.flow import Flow
from reflowbench.training.stage import Stage

SAMPLES, PICTURES, REAL_ROWS, FINE_NFE = 1024, 256, 2048, 12
# Scores this close to the floor are all as good.
INDIFFERENCE = 0.02
_latest: list[tuple[Dataset, Cost, torch.device, Scorer]] = []


def make_scorer(dataset: Dataset, features: Cost, device: torch.device) -> Scorer:
    """The same for every seed and method, so the latest one is kept."""
    if not any(kept[0] is dataset and kept[1:3] == (features, device) for kept in _latest):
        _latest.clear()
        with full_precision(), torch.no_grad():
            _latest.append((dataset, features, device, _fitted_scorer(dataset, features, device)))
    return _latest[0][3]


def _fitted_scorer(dataset: Dataset, features: Cost, device: torch.device) -> Scorer:
    """It judges points as the user would get them."""
    rng = stream("scorer")
    training = distinct_targets(dataset, "train", rows_to_hold(dataset, 2 * ROWS), rng)
    training = training.resample(len(training), rng)
    fitted = features.fitted_to(training.points, dataset)
    fitted = {name: value.to(device) for name, value in fitted.items()}

    def judged(x: Tensor) -> Tensor:
        return features.features(dataset.snap(x), fitted)

    return Scorer(training.to(device), training_rows(dataset), judged)


class Validator:
    """Every snapshot of a seed starts from the same points, so that their differences are real."""

    def __init__(self, stage: Stage, seed: int, scorer: Scorer, device: torch.device) -> None:
        rng, self._scorer = stream(seed, "validation"), scorer
        real = distinct_targets(stage.dataset, "validation", REAL_ROWS, rng)
        self._real = scorer.summarise(real.to(device))
        count = PICTURES if stage.dataset.is_pictures else SAMPLES
        self._start = starting_points(stage.dataset, "validation", count, rng).to(device)

    @torch.no_grad()
    def scores(self, flow: Flow) -> list[float]:
        x0, condition = self._start.points, self._start.condition
        *few, _ = SAMPLING.values()
        ends = [flow.generate(x0, condition, "euler", nfe)[0] for nfe in few]
        ends.append(flow.finely(x0, condition, FINE_NFE))
        return [self._scorer.score(Draw(x1, condition), self._real).value for x1 in ends]

    def badness(self, scores: list[float]) -> float:
        """Each sampling budget counts by its relative change, and a useless one not at all."""
        *few, many = scores
        useful = [*(min(score, self._gaussian) for score in few), many]
        offset = self._scorer.resampling_noise(self._real) + INDIFFERENCE
        return sum(math.log(max(score + offset, offset / 4)) for score in useful)

    @cached_property
    def _gaussian(self) -> float:
        samples = self._scorer.gaussian(SAMPLES, stream("validation"))
        return self._scorer.score(samples, self._real).value
