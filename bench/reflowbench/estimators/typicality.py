"""Columns that say how like some reference rows a row is, for small trees to split on.

Trees cut along single columns, so a thin curved ridge, or the way that points depend on their
condition, would take them thousands of rows to learn. Here each becomes a column.
"""

import math
import warnings

import torch
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture
from torch import Tensor

from reflowbench.estimators.draw import Draw, as_vectors
from reflowbench.estimators.measurement import squared_distances
from reflowbench.estimators.robust import leading_axes, tamed

AXES, LEADING, COORDINATES, LEVELS = 64, 8, 96, 64
NEIGHBOUR_ROWS, NEIGHBOURS = 1024, 4
MIXTURE_AXES, COMPONENTS, ROWS_AN_AXIS = 16, 32, 6


class Typicality:
    """Fitted to reference rows on the CPU."""

    def __init__(self, rows: Draw) -> None:
        given = rows.condition
        self._classes = 0 if given is None or given.is_floating_point() else int(given.max()) + 1
        self._grid = _Grid(rows.points)
        # Points and conditions have the same say.
        points, conditions = (tamed(x) if x.numel() else x for x in self._parts(rows))
        self._centre = torch.cat([points, conditions], 1).mean(0)
        self._unit = torch.cat([_spread(x).expand(x.shape[1]) for x in (points, conditions)])
        joint = self._joint(points, conditions)
        self._axes = leading_axes(joint, AXES)[1]
        along = joint @ self._axes
        self._sds = along.square().mean(0).sqrt().clamp_min(1e-3)
        self._neighbours = along[:NEIGHBOUR_ROWS]
        self._mixture = _Mixture((along / self._sds)[:, :MIXTURE_AXES])

    def __call__(self, rows: Draw) -> Tensor:
        """(n, columns), all finite."""
        points, conditions = self._parts(rows)
        joint = self._joint(points, conditions)
        along = joint @ self._axes
        white = along / self._sds
        bands = [band.square().sum(1) for band in white.tensor_split([4, 16, 32], 1)]
        # What the axes miss is noise in most data, and too much or too little of it shows here.
        beyond = (joint - along @ self._axes.T).square().sum(1).clamp_min(1e-6)
        sizes = [*bands, beyond, *self._distances(along), *self._mixture(white[:, :MIXTURE_AXES])]
        own = joint[:, :: math.ceil(joint.shape[1] / COORDINATES)]
        return torch.cat([torch.stack(sizes, 1), white[:, :LEADING], own], 1)

    def _parts(self, rows: Draw) -> tuple[Tensor, Tensor]:
        points = self._grid(rows.points)
        if rows.condition is None:
            return points, points[:, :0]
        return points, as_vectors(rows.condition, self._classes)

    def _joint(self, points: Tensor, conditions: Tensor) -> Tensor:
        joint = (torch.cat([points, conditions], 1) - self._centre) / self._unit
        return joint.nan_to_num(1e4).clamp(-1e4, 1e4)

    def _distances(self, along: Tensor) -> list[Tensor]:
        """To the nearest row, and a steadier one: the mean over the nearest of each few parts."""
        parts = self._neighbours.chunk(NEIGHBOURS)
        least = torch.stack([squared_distances(along[None], x[None])[0].amin(1) for x in parts])
        # Below this, a distance is rounding error.
        least = least.clamp_min(1e-5)
        return [least.amin(0), least.log().mean(0)]


class _Grid:
    """Rounds the columns that take few values: any flow would be caught for lying just off them."""

    def __init__(self, x: Tensor) -> None:
        levels = enumerate(column.unique() for column in x.T)
        self._levels = {i: own for i, own in levels if len(own) <= min(LEVELS, len(x) / 4)}

    def __call__(self, x: Tensor) -> Tensor:
        columns = x.T.clone(memory_format=torch.contiguous_format)
        for i, own in self._levels.items():
            columns[i] = own[torch.searchsorted((own[1:] + own[:-1]) / 2, columns[i])]
        return columns.T


class _Mixture:
    """Gaussians with full covariances, which fit ridges much thinner than the rows' spacing."""

    def __init__(self, x: Tensor) -> None:
        count = min(len(x) // (ROWS_AN_AXIS * x.shape[1]), len(x.unique(dim=0)), COMPONENTS)
        mixture = GaussianMixture(
            max(count, 1), reg_covar=1e-5, max_iter=30, init_params="k-means++", random_state=0
        )
        # Any mixture is a valid column; a converged one is only a little sharper.
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            mixture.fit(x.repeat(2 if len(x) == 1 else 1, 1).double().numpy())
        weights, means, precisions = (
            torch.from_numpy(a) for a in (mixture.weights_, mixture.means_, mixture.precisions_)
        )
        inverse_variances, axes = torch.linalg.eigh(precisions)
        whiten = axes * inverse_variances.sqrt()[:, None]
        self._whiten = whiten.transpose(0, 1).flatten(1).float()
        self._centres = (means[:, None] @ whiten)[:, 0].float()
        self._peaks = (weights.log() + inverse_variances.log().sum(1) / 2).float()

    def __call__(self, x: Tensor) -> list[Tensor]:
        """The likeliest Gaussian's log-density and offsets: in all, and where it is thinnest."""
        squares = ((x @ self._whiten).unflatten(1, self._centres.shape) - self._centres).square_()
        density, likeliest = (self._peaks - squares.sum(2) / 2).max(1)
        own = squares[torch.arange(len(x)), likeliest]
        return [density, own.sum(1), own[:, -1], own[:, -3:].sum(1)]


def _spread(x: Tensor) -> Tensor:
    spread = (x - x.mean(0)).square().sum(1).mean().sqrt()
    return spread if spread > 0 else torch.ones(())
