"""Sample quality: statistics of generated points against held-out points."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from reflowbench.core.randomness import stream
from reflowbench.estimators.discrepancy import Kernel, Similarity, discrepancy, similarity
from reflowbench.estimators.draw import take
from reflowbench.estimators.measurement import (
    Measurement,
    average,
    root,
    squared_distances,
    squared_norm,
)
from reflowbench.estimators.robust import tamed
from reflowbench.transport.assignment import assign

FOLDS = 8
NEIGHBOURS = 5
DIRECTIONS = 64
# W2 takes every point; the other statistics, this many at most.
PAIRWISE_POINTS = 2048


@dataclass(frozen=True)
class TwoSample:
    """Compares samples with `real`, (n, d). Each statistic maps stacks (k, n, d) to (k,)."""

    real: Tensor

    def measure(self, samples: Tensor, metrics: Iterable[str]) -> list[Measurement]:
        samples = samples - self._centre
        return [Measurement(metric, *self._measure(samples, metric)) for metric in metrics]

    @cached_property
    def spread(self) -> float:
        """The root of the total variance."""
        return float(tamed(self.real).var(0).sum().sqrt().clamp_min(1e-20))

    def _measure(self, samples: Tensor, metric: str) -> tuple[float, float]:
        x, (real, folded) = samples[:PAIRWISE_POINTS], self._capped
        if kernel := {"mmd": self._kernel, "energy_distance": _negative_distance}.get(metric):
            return real.discrepancy(x, kernel)
        if metric == "w2":
            x, real, folded = samples, *_with_folds(self.real - self._centre)
        statistic: Callable[[Tensor, _Real], Tensor] = getattr(self, f"_{metric}")
        value = float(statistic(x[None], real))
        if metric.endswith("_gap"):
            # The jackknife, since these are squares, whose noise shrinks faster than 1/√n at 0.
            rests = statistic(_rests(x), _Real(_rests(real.points[0])))
            return value, average(rests)[1] * (len(rests) - 1)
        by_fold, stderr = average(statistic(_folds(x), folded))
        if not metric.endswith("w2"):
            return value, stderr
        # A squared distance's variance goes with its size, and small folds lie further apart.
        return root(value, stderr * min(value / by_fold, 1) ** 0.5 if by_fold else 0)

    def _w2(self, x: Tensor, real: "_Real") -> Tensor:
        return squared_norm(x - take(real.points, assign(x, real.points, stacked=True))).mean(1)

    def _sliced_w2(self, x: Tensor, real: "_Real") -> Tensor:
        axes = torch.randn(DIRECTIONS, x.shape[2], generator=stream("slices")).to(x)
        axes = torch.nn.functional.normalize(axes)
        ours, theirs = ((axes @ points.mT).sort(2).values for points in (x, real.points))
        return (ours - theirs).square().mean((1, 2))

    def _variance_ratio(self, x: Tensor, real: "_Real") -> Tensor:
        return x.var(1).sum(1) / real.points.var(1).sum(1).clamp_min(1e-30)

    def _precision(self, x: Tensor, real: "_Real") -> Tensor:
        return real.within_reach(x).any(2).float().mean(1)

    def _coverage(self, x: Tensor, real: "_Real") -> Tensor:
        return real.within_reach(x).any(1).float().mean(1)

    def _mean_gap(self, x: Tensor, real: "_Real") -> Tensor:
        """‖difference of the means‖² over the total variance, from two halves, so unbiased."""
        a, b = (p.mean(1) - q.mean(1) for p, q in _halves(x, real.points))
        return (a * b).sum(1) / self.spread**2

    def _covariance_gap(self, x: Tensor, real: "_Real") -> Tensor:
        """The same for the covariances, in the Frobenius norm."""
        (xa, ya), (xb, yb) = _halves(x, real.points)
        gap = _inner(xa, xb) - _inner(xa, yb) - _inner(ya, xb) + _inner(ya, yb)
        return gap / _inner(ya, yb).clamp_min(1e-30)

    def _kernel(self, squares: Tensor) -> Tensor:
        """The mean of Gaussian kernels at `_scales`."""
        widest, count = self._scales
        kernel = squares.mul(-1 / widest).clamp_min_(-20).exp_()
        total = kernel.clone()
        for _ in range(count - 1):
            # Squaring twice quarters the scale; the clamp keeps clear of slow subnormal numbers.
            total += kernel.clamp_min_(1e-9).square_().square_()
        return total.div_(count)

    @cached_property
    def _scales(self) -> tuple[float, int]:
        """Squared bandwidths: the total variance, quartered down to the spacing of near points."""
        widest = self.spread**2
        finest = float(self._capped[0].reach.median()) / 4
        return widest, 1 + sum(widest / 4**i >= finest for i in range(1, 6))

    @cached_property
    def _centre(self) -> Tensor:
        return self.real.median(0).values

    @cached_property
    def _capped(self) -> tuple["_Real", "_Real"]:
        return _with_folds(self.real[:PAIRWISE_POINTS] - self._centre)


class _Real:
    """A stack of centred held-out sets, with what can be computed once for all samples."""

    def __init__(self, points: Tensor) -> None:
        self.points = points
        self._similarity: dict[str, Similarity] = {}

    @cached_property
    def reach(self) -> Tensor:
        """Each point's squared distance to its NEIGHBOURS-th neighbour."""
        nearest = min(NEIGHBOURS + 1, self.points.shape[1])
        return (
            squared_distances(self.points, self.points).topk(nearest, largest=False).values[..., -1]
        )

    def within_reach(self, x: Tensor) -> Tensor:
        return squared_distances(x, self.points) <= self.reach[:, None]

    def discrepancy(self, x: Tensor, kernel: Kernel) -> tuple[float, float]:
        """Of points (n, d) from the stack's only set."""
        (y,) = self.points
        if kernel.__name__ not in self._similarity:
            self._similarity[kernel.__name__] = similarity(y, y, kernel)
        own = self._similarity[kernel.__name__]
        return discrepancy(similarity(x, x, kernel), own, similarity(x, y, kernel))


def _negative_distance(squares: Tensor) -> Tensor:
    return squares.sqrt_().neg_()


def _with_folds(points: Tensor) -> tuple[_Real, _Real]:
    return _Real(points[None]), _Real(_folds(points))


def _folds(x: Tensor) -> Tensor:
    count = min(FOLDS, len(x) // 4)
    return x[: len(x) // count * count].unflatten(0, (count, -1))


def _rests(x: Tensor) -> Tensor:
    """All but each fold. Folds interleave, so that no point changes halves."""
    count = min(FOLDS, len(x) // 4)
    rows = torch.arange(len(x) // (2 * count) * 2 * count, device=x.device)
    return torch.stack([x[rows[rows % count != fold]] for fold in range(count)])


def _halves(x: Tensor, y: Tensor) -> Iterable[tuple[Tensor, Tensor]]:
    return zip(x.chunk(2, 1), y.chunk(2, 1), strict=True)


def _inner(x: Tensor, y: Tensor) -> Tensor:
    """The Frobenius product of the covariances of two stacks of points."""
    x, y = (p - p.mean(1, keepdim=True) for p in (x, y))
    products = (x.mT @ x) * (y.mT @ y) if x.shape[2] < x.shape[1] else (x @ y.mT).square_()
    return products.sum((1, 2)) / ((x.shape[1] - 1) * (y.shape[1] - 1))
