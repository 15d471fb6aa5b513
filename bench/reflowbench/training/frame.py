"""Preconditioning: coordinates in which a Gaussian fit of the pairs has a diagonal velocity.

The network learns only what that Gaussian field leaves over. A narrow MLP cannot carry hundreds of
coordinates through its hidden layers, and without this its flows look straighter and cheaper than
they are. Everything here is estimated from training samples.
"""

import torch
from torch import Tensor

from reflowbench.randomness import Sampler

Tensors = dict[str, Tensor]

CHUNK = 8192
# Keeps the field finite at t = 1 along axes on which the data do not vary.
VARIANCE_FLOOR = 1e-4


def fit_frame(
    source: Sampler,
    target: Sampler,
    pairs: tuple[Tensor, Tensor],
    noise: float,
    rng: torch.Generator,
) -> Tensors:
    """Axes and marginal moments from the samplers; each axis's correlation from the pairs."""
    dim = pairs[0].shape[1]
    chunks = min(max(dim // 64, 2), 8)
    (mean0, cov0), (mean1, cov1) = (_moments(draw, chunks, rng) for draw in (source, target))
    cov0 = _shrink(cov0, chunks * CHUNK)
    axes = _joint_axes(cov0, cov1)
    var0, var1 = (((axes @ cov) * axes).sum(1) for cov in (cov0, cov1))
    floor = VARIANCE_FLOOR * var1.mean().clamp_min(1e-3 * var0.mean())

    y0, y1 = (x.cpu().double() @ axes.T for x in pairs)
    correlation = torch.cosine_similarity(y0 - y0.mean(0), y1 - y1.mean(0), dim=0, eps=1e-30)
    var0, var1 = var0 + floor, var1 + floor
    cross = correlation.clamp_min(-0.9) * (var0 * var1).sqrt()
    scale = ((var0 + var1).mean() / 2).sqrt()
    frame = {
        "axes": axes,
        "inverse": axes.inverse().T,
        "means": axes @ torch.stack([mean0, mean1], 1),
        "moments": torch.stack([var0, cross, var1], 1) + noise**2,
        "scale": scale.reshape(1, 1),
        # Wide axes are where the structure is; standardised, they would drown among the narrow.
        "emphasis": ((var0 + var1) / 2).sqrt()[:, None] / scale,
    }
    return {name: value.float().contiguous() for name, value in frame.items()}


def enter(frame: Tensors, xt: Tensor, t: Tensor) -> tuple[Tensor, Tensor]:
    """Standardised coordinates of xt and the Gaussian velocity there, each (k, d, n).

    xt is (k, n, d) and t is (k, 1, n) or (k, 1, 1). With Var(t) the variance of Xt on an axis, that
    velocity is m1 - m0 + Var'(t) / (2 Var(t)) · (xt - its mean).
    """
    s = 1 - t
    means, moments = frame["means"], frame["moments"]
    centred = frame["axes"] @ xt.mT - means @ torch.cat([s, t], 1)
    inverse_sd = (moments @ torch.cat([s * s, 2 * s * t, t * t], 1)).rsqrt_()
    standard = centred * inverse_sd
    gain = (moments @ torch.cat([-s, s - t, t], 1)).mul_(inverse_sd)
    return standard, torch.addcmul(means.diff(), gain, standard)


def remainder(frame: Tensors, velocity: Tensor, gaussian: Tensor) -> Tensor:
    """What the network must add, (k, d, n), to give this velocity, (k, n, d)."""
    return (frame["axes"] @ velocity.mT).sub_(gaussian).div_(frame["scale"])


def leave(frame: Tensors, output: Tensor, gaussian: Tensor) -> Tensor:
    """The inverse of `remainder`."""
    return torch.addcmul(gaussian, output, frame["scale"]).mT @ frame["inverse"]


def _moments(draw: Sampler, chunks: int, rng: torch.Generator) -> tuple[Tensor, Tensor]:
    means, covariances = [], []
    for _ in range(chunks):
        x = draw(CHUNK, rng)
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
    rotation = torch.linalg.eigh(whiten @ cov1 @ whiten.T).eigenvectors
    return torch.nn.functional.normalize(rotation.T @ whiten, dim=1)
