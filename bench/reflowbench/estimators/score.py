"""The score: an unbiased squared distance between the mean features of samples and real rows."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from reflowbench.estimators.draw import Draw, as_vectors
from reflowbench.estimators.embedding import ROWS, Embedding
from reflowbench.estimators.robust import tamed

FOLDS = 8
GROUPS = 64
# In bump widths: how far apart two classes lie, and two conditions that differ by one sd.
CLASS_DISTANCE, CONDITION_DISTANCE = 3.0, 2.0


@dataclass(frozen=True)
class Score:
    value: float
    stderr: float
    folds: list[float]
    """Jackknife pseudo-values. Their spread is the noise that comes from which rows are real."""


@dataclass(frozen=True)
class Summary:
    """A sample's features: their mean, that mean's total variance, and means of groups of rows."""

    mean: Tensor
    variance: float
    groups: Tensor
    count: int


class Scorer:
    """Fitted to training rows in random order. `features` maps points to the space judged in.

    `rows` is the number of training rows that there are, or None where there is no end to them.
    """

    def __init__(
        self, training: Draw, rows: int | None, features: Callable[[Tensor], Tensor] = torch.clone
    ) -> None:
        self.training, self.rows, self.features = training, rows, features
        fitted = training[:ROWS]
        self._embedding = Embedding(features(fitted.points), self._conditions(fitted))

    def summarise(self, draw: Draw) -> Summary:
        parts = (draw[start : start + 1024] for start in range(0, len(draw), 1024))
        features = torch.cat(
            [self._embedding(self.features(part.points), self._conditions(part)) for part in parts]
        )
        mean, n = features.mean(0), len(features)
        features -= mean
        groups = [part.mean(0) for part in features.tensor_split(min(GROUPS, n // FOLDS * FOLDS))]
        variance = float(features.square_().sum()) / (n * (n - 1))
        return Summary(mean.double(), variance, torch.stack(groups).double(), n)

    def score(self, samples: Draw, real: Summary, fixed_sources: bool = False) -> Score:
        """With `fixed_sources`, every seed starts from the same rows, so folds cut those too."""
        ours = self.summarise(samples)
        gap = ours.mean - real.mean
        value = float(gap @ gap) - ours.variance - real.variance

        # Both terms of a U-statistic's variance. The first vanishes as the two laws meet.
        noise = torch.cat(
            [x / math.sqrt(len(x) * (len(x) - 1)) for x in (ours.groups, real.groups)]
        )
        second = float((noise @ noise.T).fill_diagonal_(0).square().sum())
        first = max(float((noise @ gap).square().sum()) - second, 0)

        shifts = _folds(ours.groups @ gap) * fixed_sources - _folds(real.groups @ gap)
        # The rows that a split holds out are the ones that it denies to training.
        widening = math.sqrt(1 + real.count / self.rows) if self.rows else 1
        folds = value + 2 * widening * (shifts - shifts.mean())
        return Score(value, math.sqrt(4 * first + 2 * second), folds.tolist())

    def floor(self, real: Summary) -> Score:
        """What a learner scores that returns its training rows, drawn with replacement."""
        # Rows that the features were fitted to stand out a little, so others are preferred.
        first = ROWS if len(self.training) > 1.5 * ROWS else self._embedding.landmarks
        rows = self.training[min(first, len(self.training) - FOLDS) :]
        found, extra = self.score(rows, real), self.resampling_noise(real)
        return Score(found.value + extra, found.stderr, [fold + extra for fold in found.folds])

    def resampling_noise(self, real: Summary) -> float:
        """The expected score of the training rows' own distribution."""
        return real.variance * real.count / self.rows if self.rows else 0

    def gaussian(self, n: int, rng: torch.Generator) -> Draw:
        """Samples of a Gaussian fit, whose mean is linear in the condition."""
        fitted = self.training[:ROWS]
        points, given = tamed(fitted.points), self._conditions(fitted)
        if fitted.condition is not None and fitted.condition.is_floating_point():
            # A stray condition would tilt the regression, so its row is left out.
            usual = (tamed(given) == given).all(1)
            fitted, points, given = fitted[usual], points[usual], given[usual]
        design = torch.cat([given - given.mean(0), torch.ones_like(points[:, :1])], 1).double()
        means = (design @ (torch.linalg.pinv(design, rtol=1e-6) @ points.double())).float()
        # A random combination of the residuals is Gaussian with their covariance, at any rank.
        root = (points - means) / len(points) ** 0.5
        root = torch.linalg.qr(root, mode="r").R if 2 * root.shape[1] < len(root) else root
        noise = torch.randn(n, len(root), generator=rng).to(root) @ root
        centres = Draw(means, fitted.condition)[torch.randint(len(means), (n,), generator=rng)]
        return Draw(centres.points + noise, centres.condition)

    def _conditions(self, draw: Draw) -> Tensor:
        known = self.training.condition
        if known is None or draw.condition is None:
            return draw.points[:, :0]
        if not known.is_floating_point():
            return as_vectors(draw.condition, int(known.max()) + 1) * (CLASS_DISTANCE / 2**0.5)
        known = tamed(known[:ROWS])
        unit = known.std(0).clamp_min(1e-12) * known.shape[1] ** 0.5 / CONDITION_DISTANCE
        return ((draw.condition - known.mean(0)) / unit).clamp(-1e3, 1e3)


def _folds(by_group: Tensor) -> Tensor:
    return by_group.view(FOLDS, -1).mean(1)
