"""Scoring snapshots on validation rows, and choosing among them."""

import math
from functools import cached_property

import torch
from torch import Tensor

from reflowbench.plugins.cost import Cost
from reflowbench.plugins.dataset import Dataset
from reflowbench.plugins.draws import distinct_targets, starting_points, training_rows
from reflowbench.randomness import stream
from reflowbench.results import SAMPLING
from reflowbench.scoring.draw import Draw
from reflowbench.scoring.embedding import ROWS
from reflowbench.scoring.score import Scorer
from reflowbench.training.flow import Flow
from reflowbench.training.stage import Stage

SAMPLES, REAL_ROWS, FINE_NFE = 1024, 2048, 12
# Scores this close to the floor are all as good.
INDIFFERENCE = 0.02


def make_scorer(dataset: Dataset, features: Cost, device: torch.device) -> Scorer:
    """The same for every seed and method. It judges points as the user would get them."""
    rng = stream("scorer")
    training = distinct_targets(dataset, "train", 2 * ROWS, rng)
    training = training.resample(len(training), rng)
    fitted = {name: value.to(device) for name, value in features.fit(training.points).items()}

    def judged(x: Tensor) -> Tensor:
        return features.features(dataset.snap(x), fitted)

    return Scorer(training.to(device), training_rows(dataset), judged)


class Validator:
    """Every snapshot of a seed starts from the same points, so that their differences are real."""

    def __init__(self, stage: Stage, seed: int, scorer: Scorer, device: torch.device) -> None:
        rng, self._scorer = stream(seed, "validation"), scorer
        real = distinct_targets(stage.dataset, "validation", REAL_ROWS, rng)
        self._real = scorer.summarise(real.to(device))
        self._start = starting_points(stage.dataset, "validation", SAMPLES, rng).to(device)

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
