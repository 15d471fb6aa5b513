"""Closed forms for Gaussians and their mixtures: samples, OT maps and ideal velocities."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import torch
from torch import Tensor

from reflowbench.plugins.dataset import Field


def symmetric_power(matrix: Tensor, power: float) -> Tensor:
    """A power of a positive semidefinite matrix; a positive one is finite for any rank."""
    values, vectors = torch.linalg.eigh(matrix)
    return (vectors * values.clamp_min(0) ** power) @ vectors.T


@dataclass(frozen=True)
class GaussianPair:
    """N(0, cov0) -> N(shift, cov1), in float64."""

    cov0: Tensor
    cov1: Tensor
    shift: Tensor

    def w2_squared(self) -> float:
        bures = self.cov0.trace() + self.cov1.trace() - 2 * symmetric_power(self._core, 0.5).trace()
        return float(self.shift.square().sum() + bures.clamp_min(0))

    def cost_spread(self) -> float:
        """The standard deviation of the doubly centred cost: the unit of a relative epsilon."""
        return float(2 * self._core.trace().sqrt())

    def cross_covariance(self, epsilon: float) -> Tensor:
        """Cov(X0, X1) of the entropic plan with this absolute epsilon; 0 gives exact OT."""
        eye = torch.eye(len(self.shift), dtype=torch.float64)
        inner = symmetric_power(self._core + (epsilon / 4) ** 2 * eye, 0.5) - epsilon / 4 * eye
        return symmetric_power(self.cov0, 0.5) @ inner @ symmetric_power(self.cov0, -0.5)

    def ot_map(self, x0: Tensor) -> Tensor:
        return x0 @ self._ot_slope.to(x0) + self.shift.to(x0)

    def entropic_targets(self, x0: Tensor, noise: Tensor, epsilon: float) -> Tensor:
        """Draws of X1 given X0 under the entropic plan, from standard normal `noise`."""
        cross = self.cross_covariance(epsilon)
        slope = torch.linalg.solve(self.cov0, cross)
        spread = symmetric_power(self.cov1 - cross.T @ slope, 0.5)
        return x0 @ slope.to(x0) + noise @ spread.to(x0) + self.shift.to(x0)

    def field(self, epsilon: float | None = None) -> Field:
        """The ideal velocity under the entropic plan, or with None under independence.

        It is linear, with slope Cov(Xt)⁻¹ Cov(Xt, X1 - X0).
        """
        cross = torch.zeros_like(self.cov0) if epsilon is None else self.cross_covariance(epsilon)

        @lru_cache(maxsize=2)
        def slope(t: float) -> Tensor:
            with_start = (1 - t) * self.cov0 + t * cross.T
            with_end = (1 - t) * cross + t * self.cov1
            return torch.linalg.solve((1 - t) * with_start + t * with_end, with_end - with_start)

        def velocity(x: Tensor, t: float) -> Tensor:
            shift = self.shift.to(x)
            return torch.addmm(shift, x - t * shift, slope(t).to(x))

        return velocity

    @cached_property
    def _ot_slope(self) -> Tensor:
        return torch.linalg.solve(self.cov0, self.cross_covariance(0))

    @cached_property
    def _core(self) -> Tensor:
        root = symmetric_power(self.cov0, 0.5)
        return root @ self.cov1 @ root


@dataclass(frozen=True)
class GaussianMixture:
    """Equal components with `means` and `sds` (modes, d) along the rows of `axes`, if any."""

    means: Tensor
    sds: Tensor
    axes: Tensor | None = None

    def sample(self, n: int, rng: torch.Generator) -> Tensor:
        mode = torch.randint(len(self.means), (n,), generator=rng)
        noise = torch.randn(n, self.means.shape[1], generator=rng)
        x = self.means.index_select(0, mode).addcmul_(self.sds.index_select(0, mode), noise)
        return x if self.axes is None else x @ self.axes

    def field(self, x: Tensor, t: float) -> Tensor:
        """From N(0, I), independently: the components' fields, weighted by their posterior."""
        y = (x if self.axes is None else x @ self.axes.to(x).T).double()
        means, squares = self.means.to(y), self.sds.to(y).square()
        precision = 1 / ((1 - t) ** 2 + t**2 * squares)
        constant = (precision.log() - (t * means).square() * precision).sum(1)
        logits = y @ (t * means * precision).T + (constant - y.square() @ precision.T) / 2
        posterior = logits.softmax(1)
        gain = (t * squares - (1 - t)) * precision
        v = (posterior @ (means * (1 - t * gain)) + (posterior @ gain) * y).to(x)
        return v if self.axes is None else v @ self.axes.to(x)
