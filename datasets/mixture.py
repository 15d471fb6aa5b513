from functools import cached_property

import torch
from pydantic import NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor

from reflowbench import Dataset
from reflowbench.core.randomness import random_rotation, stream
from reflowbench.datasets._closed_forms import GaussianMixture
from reflowbench.plugins.dataset import Field


class Mixture(Dataset):
    """Noise to equal Gaussian modes at random centres.

    Centres have sd `spread` in each coordinate, and `layout` picks them. A mode has sd `sd`, or if
    `correlated`, from twice to half that along random axes.
    """

    dim: PositiveInt = 2
    modes: PositiveInt = 8
    spread: PositiveFloat = 2.0
    sd: PositiveFloat = 0.5
    correlated: bool = False
    layout: NonNegativeInt = 0

    @cached_property
    def mixture(self) -> GaussianMixture:
        rng = stream("mixture", self.dim, self.layout)
        means = self.spread * torch.randn(self.modes, self.dim, generator=rng)
        sds = torch.full_like(means, self.sd)
        if not self.correlated:
            return GaussianMixture(means, sds)
        axes = random_rotation(self.dim, rng).float()
        return GaussianMixture(means, sds * 2 ** torch.linspace(1, -1, self.dim), axes)

    def target(self, n: int, rng: torch.Generator) -> Tensor:
        return self.mixture.sample(n, rng)

    def ideal_field(self) -> Field:
        return self.mixture.field
