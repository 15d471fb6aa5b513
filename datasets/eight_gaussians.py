import math
from functools import cached_property

import torch
from torch import Tensor

from reflowbench import Dataset
from reflowbench.datasets._closed_forms import GaussianMixture
from reflowbench.plugins.dataset import Field


def ring_of_eight(radius: float, sd: float) -> GaussianMixture:
    angles = torch.arange(8) * (math.pi / 4)
    means = radius * torch.stack([angles.cos(), angles.sin()], 1)
    return GaussianMixture(means, torch.full_like(means, sd))


class EightGaussians(Dataset):
    """Noise to eight modes of sd 1 on a circle of radius 5."""

    @cached_property
    def mixture(self) -> GaussianMixture:
        return ring_of_eight(radius=5, sd=1)

    def target(self, n: int, rng: torch.Generator) -> Tensor:
        return self.mixture.sample(n, rng)

    def ideal_field(self) -> Field:
        return self.mixture.field
