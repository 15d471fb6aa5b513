"""The flow of a Gaussian fit, in axes along which its velocity is diagonal.

A narrow network cannot carry hundreds of coordinates, and without this its flows look straighter
and cheaper than they are. Everything here is estimated from training samples.
"""

import torch
from torch import Tensor, nn

from reflowbench.core.randomness import DrawPoints
from reflowbench.estimators.robust import tamed
from reflowbench.plugins.network import Examples

CHUNK = 8192
# Keeps the field finite at t = 1 along axes on which the data do not vary.
VARIANCE_FLOOR = 1e-4


class GaussianFit(nn.Module):
    """The axes are ordered from the one that the flow stretches most."""

    axes: Tensor
    inverse: Tensor
    means: Tensor
    """The source's and the target's mean on each axis."""
    moments: Tensor
    """The source's variance, its covariance with the target, and the target's variance."""
    reach: Tensor
    """The product of the source's and the target's sd."""

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.register_buffer("axes", torch.eye(dim))
        self.register_buffer("inverse", torch.eye(dim))
        self.register_buffer("means", torch.zeros(2, dim))
        self.register_buffer("moments", torch.ones(3, dim))
        self.register_buffer("reach", torch.ones(dim))

    def forward(self, x: Tensor, t: Tensor, step: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
        """Along the axes, each (n, d): x standardised, its velocity, and what x leaves open."""
        inverse_sd, gain = stretching(self.moments, t, step)
        standard = torch.addmm(torch.cat([1 - t, t], 1) @ self.means, x, self.axes, beta=-1)
        standard = standard * inverse_sd
        velocity = torch.addcmul(self.means[1] - self.means[0], gain, standard)
        return standard, velocity, self.reach * inverse_sd

    def fit(self, examples: Examples) -> None:
        """Axes and marginal moments from the samplers; each axis's correlation from the pairs."""
        chunks = min(max(len(self.axes) // 64, 2), 8)
        mean0, cov0 = _moments(examples.source, chunks, examples.rng)
        mean1, cov1 = _moments(examples.target, chunks, examples.rng)
        cov0 = _shrink(cov0, chunks * CHUNK)
        axes = _joint_axes(cov0, cov1)
        var0, var1 = (((axes @ cov) * axes).sum(1) for cov in (cov0, cov1))
        floor = VARIANCE_FLOOR * var1.mean().clamp_min(1e-3 * var0.mean())
        var0, var1 = var0 + floor, var1 + floor

        y0, y1 = (tamed(x.cpu()).double() @ axes.T for x in (examples.x0, examples.x1))
        correlation = torch.cosine_similarity(y0 - y0.mean(0), y1 - y1.mean(0), dim=0, eps=1e-30)
        cross = correlation.clamp_min(-0.9) * (var0 * var1).sqrt()
        self.axes.copy_(axes.T)
        self.inverse.copy_(axes.T.inverse())
        self.means.copy_(torch.stack([mean0, mean1]) @ axes.T)
        self.moments.copy_(torch.stack([var0, cross, var1]) + examples.path_noise**2)
        self.reach.copy_((var0 * var1).sqrt())


def stretching(moments: Tensor, t: Tensor, step: Tensor | None) -> tuple[Tensor, Tensor]:
    """1 / S(t) and (S(t + h) - S(t)) / h, where S(t) is the sd of Xt on each axis and h the step.

    The mean velocity over the step is m1 - m0, plus the second times the standardised x.
    """

    def variance(t: Tensor) -> Tensor:
        rest = 1 - t
        return torch.cat([rest * rest, 2 * rest * t, t * t], 1) @ moments

    inverse_sd, middle = variance(t).rsqrt(), t if step is None else t + step / 2
    gain = torch.cat([middle - 1, 1 - 2 * middle, middle], 1) @ moments
    if step is None:
        return inverse_sd, gain * inverse_sd
    return inverse_sd, 2 * gain / (variance(t + step).sqrt() + 1 / inverse_sd)


def _moments(draw: DrawPoints, chunks: int, rng: torch.Generator) -> tuple[Tensor, Tensor]:
    means, covariances = [], []
    for _ in range(chunks):
        x = tamed(draw(CHUNK, rng))
        means.append(x.mean(0))
        x = x - means[-1]
        covariances.append((x.T @ x).double() / (CHUNK - 1))
    return torch.stack(means).double().mean(0), torch.stack(covariances).mean(0)


def _shrink(cov: Tensor, n: int) -> Tensor:
    """Remove what sampling noise adds to an isotropic covariance, as that of a noise source."""
    isotropic = cov.trace() / len(cov) * torch.eye(len(cov), dtype=cov.dtype)
    noise = (cov.trace() ** 2 + cov.square().sum()) / n
    weight = (noise / (cov - isotropic).square().sum()).nan_to_num(1).clamp_max(1)
    return cov.lerp(isotropic, weight)


def _joint_axes(cov0: Tensor, cov1: Tensor) -> Tensor:
    """Unit rows along which both covariances are diagonal."""
    ridge = VARIANCE_FLOOR * (cov0.trace() + cov1.trace()) / len(cov0)
    whiten = torch.linalg.cholesky(cov0 + ridge * torch.eye(len(cov0))).inverse()
    rotation = torch.linalg.eigh(whiten @ cov1 @ whiten.T).eigenvectors.flip(1)
    return torch.nn.functional.normalize(rotation.T @ whiten, dim=1)
