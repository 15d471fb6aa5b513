from functools import cached_property

import torch
from pydantic import PositiveInt
from torch import Tensor

from reflowbench import Dataset
from reflowbench.analysis.ideal import GaussianMixture
from reflowbench.datasets.eight_gaussians import ring_of_eight
from reflowbench.plugins.dataset import Field


class Haystack(Dataset):
    """Eight modes in two informative coordinates; all the others are standard normal noise."""

    dim: PositiveInt = 64

    def __post_init__(self) -> None:
        if self.dim < 2:
            raise ValueError("dim must be 2 or more.")

    @cached_property
    def mixture(self) -> GaussianMixture:
        ring, pad = ring_of_eight(radius=3, sd=0.3), torch.nn.functional.pad
        extra = (0, self.dim - 2)
        return GaussianMixture(pad(ring.means, extra), pad(ring.sds, extra, value=1))

    def target(self, n: int, rng: torch.Generator) -> Tensor:
        return self.mixture.sample(n, rng)

    def ideal_field(self) -> Field:
        return self.mixture.field
