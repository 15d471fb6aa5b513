"""The features in which two samples are compared: whitened bumps, fitted to training rows.

Each view is a set of Gaussian bumps: around training rows in the whole space, wide and narrow; the
same in leading principal subspaces, where idle coordinates cannot drown the structure; and along
single columns. Whitening gives fine structure the weight of coarse structure, so the squared
distance between mean features estimates a chi-squared divergence, averaged over the views.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import torch
from torch import Tensor

from reflowbench.estimators.measurement import squared_distances
from reflowbench.estimators.robust import leading_axes, tamed

View = Callable[[Tensor], Tensor]

ROWS = 4096
LANDMARKS = 128
SUBSPACES = (2, 8, 32)
# A subspace is a view of its own if its axes have this many times the mean variance.
PROMINENCE = 1.5
# Narrow bumps reach as far as these quantiles of the distances between rows.
NARROW = (0.05, 0.01)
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
        self._subspaces = list(_subspaces(points, dim, count))
        self._columns = _by_column(points, dim)
        self.landmarks = count
        """The first rows carry the bumps, so they would score as no other real row does."""
        views = self._views(self._points(rows, conditions)[count:])
        self._whiteners = [_whitener(view) / len(views) ** 0.5 for view in views]

    def __call__(self, x: Tensor, conditions: Tensor) -> Tensor:
        """(n, d) and (n, c) -> (n, features)."""
        pairs = zip(self._views(self._points(x, conditions)), self._whiteners, strict=True)
        return torch.cat([view @ whitener for view, whitener in pairs], 1)

    def _points(self, x: Tensor, conditions: Tensor) -> Tensor:
        # A sample that has diverged is simply far from every bump.
        x = ((x - self._centre) / self._unit).nan_to_num(1e6).clamp(-1e6, 1e6)
        return torch.cat([x, conditions], 1)

    def _views(self, points: Tensor) -> list[Tensor]:
        around_rows = (view for subspace in self._subspaces for view in subspace.bumps(points))
        return [*around_rows, self._columns(points)]


@dataclass(frozen=True)
class _Subspace:
    """Along `axes`, or with None the whole space. Landmarks have their conditions appended."""

    axes: Tensor | None
    dim: int
    landmarks: Tensor
    spacing: float = 0
    widths: tuple[float, ...] = ()

    def squares(self, points: Tensor) -> Tensor:
        x, z = (p[:, : self.dim] for p in (points, self.landmarks))
        return _squares(x, z) if self.axes is None else _squares(x @ self.axes, z @ self.axes)

    def bumps(self, points: Tensor) -> Iterator[Tensor]:
        # Flat within the spacing of the rows: the data cannot say what belongs nearer than that.
        squares = self.squares(points).sub_(self.spacing).clamp_min_(0)
        given = points.shape[1] > self.dim
        apart = _squares(points[:, self.dim :], self.landmarks[:, self.dim :]) if given else 0
        return (_gaussian(squares / width + apart) for width in self.widths)


def _subspaces(points: Tensor, dim: int, count: int) -> Iterator[_Subspace]:
    variances, axes = leading_axes(points[:, :dim], max(SUBSPACES))
    prominent = (k for k in SUBSPACES if 2 * k <= dim and variances[:k].mean() > PROMINENCE)
    for k in (*prominent, dim):
        subspace = _Subspace(axes[:, :k] if k < dim else None, dim, points[:count])
        squares = subspace.squares(points[count : count + 512])
        # Equal rows of discrete data say nothing about distances.
        apart = torch.cat([squares[squares > 1e-5 * k], squares.new_ones(1)])
        # The mean, since the median of two clusters' distances may fall on either side of the gap.
        widths = [float(apart.mean()) / 2] * (k == dim)
        for quantile in NARROW:
            width = float(apart.quantile(quantile)) / 2
            widths += [width] * (not widths or width < widths[-1] / 1.3)
        yield replace(subspace, spacing=float(squares.amin(0).median()), widths=tuple(widths))


def _squares(x: Tensor, y: Tensor) -> Tensor:
    return squared_distances(x[None], y[None])[0]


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
    variances, axes = torch.linalg.eigh(features.T.cov().double())
    return (axes / (variances.clamp_min(0) + RIDGE * variances.sum() + 1e-9).sqrt()).float()
