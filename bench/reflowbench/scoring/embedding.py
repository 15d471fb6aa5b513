"""The features in which two samples are compared: whitened bumps, fitted to training rows.

Each view is a set of Gaussian bumps: around training rows in the whole space, wide and narrow; the
same in leading principal subspaces, where idle coordinates cannot drown the structure; and along
single columns. Whitening gives fine structure the weight of coarse structure, so the squared
distance between mean features estimates a chi-squared divergence, averaged over the views.
"""

from collections.abc import Callable, Iterator
from functools import partial

import torch
from torch import Tensor

from reflowbench.scoring.robust import principal_axes, tamed
from reflowbench.scoring.measurement import squared_distances

View = Callable[[Tensor], Tensor]

ROWS = 4096
LANDMARKS = 128
SUBSPACES = (2, 8, 32)
# A subspace is a view of its own if its axes have this many times the mean variance.
PROMINENCE = 1.5
# Bumps reach as far as these quantiles of the distances between rows.
WIDE, NARROW = (0.5,), (0.05, 0.01)
COLUMNS = 32
COLUMN_GRID = (-2.5, -1.5, -0.5, 0.5, 1.5, 2.5)
# Directions with less than this share of a view's variance are damped: they are mostly noise.
RIDGE = 0.005


class Embedding:
    """Fitted to rows in random order, (n, d), and the coordinates of their conditions, (n, c)."""

    def __init__(self, rows: Tensor, conditions: Tensor) -> None:
        rows, conditions = rows[:ROWS], conditions[:ROWS]
        tame = tamed(rows)
        self._centre, self._unit = tame.mean(0), tame.var(0).mean().sqrt().clamp_min(1e-30)
        points = self._points(tame, conditions)
        count = min(LANDMARKS, len(rows) // 3)
        dim = rows.shape[1]
        self._views = [*_around_rows(points, dim, count), _by_column(points, dim)]
        self.landmarks = count
        """The first rows carry the bumps, so they would score as no other real row does."""
        rest = self._points(rows, conditions)[count:]
        self._whiteners = [_whitener(view(rest)) / len(self._views) ** 0.5 for view in self._views]

    def __call__(self, x: Tensor, conditions: Tensor) -> Tensor:
        """(n, d) and (n, c) -> (n, features)."""
        points = self._points(x, conditions)
        pairs = zip(self._views, self._whiteners, strict=True)
        return torch.cat([view(points) @ whitener for view, whitener in pairs], 1)

    def _points(self, x: Tensor, conditions: Tensor) -> Tensor:
        # A sample that has diverged is simply far from every bump.
        x = ((x - self._centre) / self._unit).nan_to_num(1e6).clamp(-1e6, 1e6)
        return torch.cat([x, conditions], 1)


def _around_rows(points: Tensor, dim: int, count: int) -> Iterator[View]:
    variances, axes = principal_axes(points[:, :dim])
    prominent = (k for k in SUBSPACES if 2 * k <= dim and variances[:k].mean() > PROMINENCE)
    for k in (*prominent, dim):
        inside = points[: count + 512, :dim] @ axes[:, :k]
        squares = squared_distances(inside[None, count:], inside[None, :count])[0]
        spacing = float(squares.amin(0).median())
        # Equal rows of discrete data say nothing about distances.
        squares = torch.cat([squares[squares > 1e-5 * k], squares.new_ones(1)])
        widths: list[float] = []
        for quantile in (*(WIDE if k == dim else ()), *NARROW):
            width = float(squares.quantile(quantile)) / 2
            if not widths or width < widths[-1] / 1.3:
                widths.append(width)
                # A unit of difference in the condition counts as much as a bump's width.
                given = torch.eye(points.shape[1] - dim, device=points.device)
                projection = torch.block_diag(axes[:, :k] / width**0.5, given)
                yield partial(_bumps, projection, points[:count] @ projection, spacing / width)


def _bumps(projection: Tensor, landmarks: Tensor, spacing: float, points: Tensor) -> Tensor:
    """Flat within the spacing of the rows: the data cannot say what belongs nearer than that."""
    squares = squared_distances((points @ projection)[None], landmarks[None])[0]
    return _gaussian(squares.sub_(spacing).clamp_min_(0))


def _by_column(points: Tensor, dim: int) -> View:
    """Along the columns that are least like a Gaussian."""
    # Noise on a nearly constant column must not outweigh all else.
    scale, grid = points[:, :dim].std(0).clamp_min(0.3), points.new_tensor(COLUMN_GRID)
    found = _gaussian(((points[:, :dim] / scale)[..., None] - grid).square()).mean(0)
    spread = 1 + 2 * (points[:, :dim] / scale).var(0)[:, None]
    expected = torch.exp(-(grid**2) / spread) / spread.sqrt()
    chosen = (found - expected).square().sum(1).topk(min(COLUMNS, dim)).indices
    return partial(_column_bumps, chosen, scale[chosen], grid)


def _column_bumps(columns: Tensor, scale: Tensor, grid: Tensor, points: Tensor) -> Tensor:
    return _gaussian(((points[:, columns] / scale)[..., None] - grid).square_()).flatten(1)


def _gaussian(squares: Tensor) -> Tensor:
    # The clamp keeps clear of subnormal numbers, which are slow.
    return squares.neg_().clamp_min_(-25).exp_()


def _whitener(features: Tensor) -> Tensor:
    variances, axes = torch.linalg.eigh(features.double().T.cov())
    return (axes / (variances.clamp_min(0) + RIDGE * variances.sum() + 1e-9).sqrt()).float()
