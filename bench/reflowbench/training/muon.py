"""Muon: momentum whose singular values are all brought near 1 (Jordan et al., 2024)."""

from collections import defaultdict
from collections.abc import Sequence

import torch
from torch import Tensor

from reflowbench.core.precision import autocast

MOMENTUM = 0.9
# An odd quintic that, applied again and again, takes any value in (0, 1] to about 1.
LINEAR, CUBIC, QUINTIC, ROUNDS = 3.4445, -4.7750, 2.0315, 4
# The root mean square of a step of Adam, which Muon's is scaled to, so that one rate suits both.
ADAM_SIZE = 0.2
NARROWEST = 16


def suits_muon(weight: Tensor) -> bool:
    """Matrices and convolutions between wide layers. Adam takes the rest."""
    return weight.ndim > 1 and min(len(weight), weight.shape[1:].numel()) >= NARROWEST


def muon(
    weights: Sequence[Tensor], gradients: Sequence[Tensor], momenta: Sequence[Tensor], rate: Tensor
) -> None:
    """Each tensor has the seeds on its first axis."""
    torch._foreach_lerp_(list(momenta), list(gradients), 1 - MOMENTUM)
    ahead = torch._foreach_lerp(list(gradients), list(momenta), MOMENTUM)
    alike = defaultdict(list)
    for weight, direction in zip(weights, ahead, strict=True):
        matrices = direction.flatten(2)
        alike[matrices.shape[1:]].append((weight, matrices))
    for shape, members in alike.items():
        steps = orthogonalised(torch.cat([matrices for _, matrices in members]))
        steps = steps * (ADAM_SIZE * max(shape) ** 0.5 * rate)
        for (weight, _), step in zip(members, steps.chunk(len(members)), strict=True):
            weight.sub_(step.reshape(weight.shape))


def orthogonalised(matrices: Tensor) -> Tensor:
    """A stack (k, m, n), by Newton-Schulz iteration."""
    tall = matrices.shape[1] > matrices.shape[2]
    x = matrices.mT if tall else matrices
    x = x / x.norm(dim=(1, 2), keepdim=True).clamp_min(1e-30)
    with autocast(x.device):
        for _ in range(ROUNDS):
            gram = x @ x.mT
            factor = torch.baddbmm(gram, gram, gram, beta=CUBIC, alpha=QUINTIC)
            x = torch.baddbmm(x, factor, x, beta=LINEAR)
    return (x.mT if tall else x).float()
