"""Scoring a flow on validation rows."""

import math
from functools import cached_property

import torch
from torch import Tensor

from reflowbench.core.precision import full_precision
from reflowbench.core.randomness import stream
from reflowbench.estimators.draw import Draw
from reflowbench.estimators.embedding import ROWS
from reflowbench.estimators.neighbours import nearest_rows
from reflowbench.estimators.score import Scorer
from reflowbench.plugins.cost import Cost
from reflowbench.plugins.dataset import MOST_AXES, Dataset
from reflowbench.plugins.draws import distinct_targets, rows_to_hold, starting_points, training_rows
from reflowbench.training.flow import Chosen, Flow

SAMPLES, WIDE_SAMPLES, REAL_ROWS = 1024, 256, 2048
# Samplers are fitted, and first tried, on this fraction of as many points.
FEW = 4
# Scores this close to the floor are all as good.
INDIFFERENCE = 0.02
REPEATED = 2e-3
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


def few_points(dataset: Dataset, seed: int, validated: int) -> Draw:
    """Training sources on which samplers are fitted, and a teacher's is chosen."""
    return starting_points(dataset, "train", validated // FEW, stream(seed, "fitting"))


def validated_points(dataset: Dataset) -> int:
    """Each point of a picture or of very wide data costs more, and says more."""
    return WIDE_SAMPLES if dataset.is_pictures or dataset.dimension > MOST_AXES else SAMPLES


class Validator:
    """Every snapshot and sampler of a seed starts from the same points, so differences are real."""

    def __init__(
        self, dataset: Dataset, seed: int, scorer: Scorer, count: int | None = None
    ) -> None:
        rng, self._scorer = stream(seed, "validation"), scorer
        device, count = scorer.training.points.device, count or validated_points(dataset)
        real = distinct_targets(dataset, "validation", REAL_ROWS, rng)
        self._real, self._rows = scorer.summarise(real.to(device)), real.points.to(device)
        self._start = starting_points(dataset, "validation", count, rng).to(device)
        self.few, self.for_fitting = (
            self._start[: count // FEW],
            few_points(dataset, seed, count).to(device),
        )
        self._judged: dict[Chosen, float] = {}

    def score(self, samples: Draw) -> float:
        if not samples.points.isfinite().all():
            return math.inf
        return self._scorer.score(samples, self._real).value

    @torch.no_grad()
    def judge(self, flow: Flow, chosen: Chosen) -> float:
        """A Chosen belongs to one flow, so its score is worked out once."""
        if chosen not in self._judged:
            self._judged[chosen] = self.score(flow.sample(self._start, chosen)[0])
        return self._judged[chosen]

    @torch.no_grad()
    def distance_ratio(self, flow: Flow, chosen: Chosen) -> float:
        """How far samples lie from the training rows, over how far those lie from each other.

        Samples that are merely too narrow lie near to any rows, so the same ratio for the
        validation rows is divided out.
        """
        features, samples = self._scorer.features, flow.sample(self._start, chosen)[0].points
        made, seen, unseen = map(features, (samples, self._scorer.training.points, self._rows))

        def gap(points: Tensor, rows: Tensor, **options: bool) -> float:
            return float(nearest_rows(points[: len(made)], rows, **options)[0].median())

        among, to_unseen = gap(seen, seen, are_first_rows=True), gap(seen, unseen)
        # Where most real rows repeat another, so may samples.
        if min(among, to_unseen) <= REPEATED * seen.std(0).mean():
            return 1
        return gap(made, seen) / among * to_unseen / (gap(made, unseen) or math.inf)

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
