"""The flow of a Gaussian fit that has a few leading axes, and one variance for all others.

It takes memory and time in proportion to the dimension, which suits pictures.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from reflowbench.estimators.robust import leading_axes
from reflowbench.networks._gaussian_fit import VARIANCE_FLOOR, stretching
from reflowbench.plugins.network import Examples

ROWS = 2048


class Fitted(NamedTuple):
    velocity: Tensor
    standard: Tensor
    """x less its mean, over its root mean variance."""
    leading: Tensor
    """(n, rank): the standardised coordinates on the leading axes."""
    rest: Tensor
    """What those leave of x, standardised."""
    scale: Tensor
    """(n, rank + 1): what x leaves open of the velocity, on each leading axis and on the rest."""


class LeadingFit(nn.Module):
    axes: Tensor
    means: Tensor
    moments: Tensor
    """As GaussianFit's, with a last column for the rest."""
    reach: Tensor
    shares: Tensor
    """The share of all axes that each column stands for."""

    def __init__(self, dim: int, rank: int) -> None:
        super().__init__()
        self.register_buffer("axes", torch.eye(dim, rank))
        self.register_buffer("means", torch.zeros(2, dim))
        self.register_buffer("moments", torch.ones(3, rank + 1))
        self.register_buffer("reach", torch.ones(rank + 1))
        shares = torch.tensor([1.0] * rank + [dim - rank]) / dim
        self.register_buffer("shares", shares[:, None], persistent=False)

    def forward(self, x: Tensor, t: Tensor, step: Tensor | None) -> Fitted:
        inverse_sd, gain = stretching(self.moments, t, step)
        centred = torch.addmm(x, torch.cat([1 - t, t], 1), self.means, alpha=-1)
        coordinates = centred @ self.axes
        leading = coordinates * inverse_sd[:, :-1]
        rest = torch.addmm(centred, coordinates, self.axes.T, alpha=-1) * inverse_sd[:, -1:]
        velocity = torch.addcmul(self.means[1] - self.means[0], gain[:, -1:], rest)
        velocity = torch.addmm(velocity, gain[:, :-1] * leading, self.axes.T)
        standard = centred * (inverse_sd**-2 @ self.shares).rsqrt()
        return Fitted(velocity, standard, leading, rest, self.reach * inverse_sd)

    def fit(self, examples: Examples) -> None:
        ends = [draw(ROWS, examples.rng) for draw in (examples.source, examples.target)]
        self.means.copy_(torch.stack([x.mean(0) for x in ends]))
        x0, x1 = (x.sub_(mean) for x, mean in zip(ends, self.means, strict=True))
        self.axes.copy_(leading_axes(x1, self.axes.shape[1])[1])
        var0, var1 = self._products(x0, x0), self._products(x1, x1)
        floor = VARIANCE_FLOOR * (var1 @ self.shares).clamp_min(1e-3 * (var0 @ self.shares))
        var0, var1 = var0 + floor, var1 + floor

        y0, y1 = (x - x.mean(0) for x in (examples.x0[:ROWS], examples.x1[:ROWS]))
        sizes = (self._products(y0, y0) * self._products(y1, y1)).sqrt().clamp_min(1e-30)
        self.reach.copy_((var0 * var1).sqrt())
        cross = (self._products(y0, y1) / sizes).clamp_min(-0.9) * self.reach
        self.moments.copy_(torch.stack([var0, cross, var1]) + examples.path_noise**2)

    def _products(self, x: Tensor, y: Tensor) -> Tensor:
        """The mean product of centred points along each leading axis, and along any other."""
        a, b = x @ self.axes, y @ self.axes
        # From the remainders themselves: with few rows, a difference of sums could be negative.
        rest = torch.linalg.vecdot(x - a @ self.axes.T, y - b @ self.axes.T).mean()
        return torch.cat([(a * b).mean(0), rest[None] / (len(self.axes) - a.shape[1])])
