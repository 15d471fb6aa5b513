import math
from functools import cached_property

import torch
from pydantic import PositiveInt
from torch import Tensor

from reflowbench import Dataset
from reflowbench.datasets._closed_forms import GaussianMixture
from reflowbench.datasets.eight_gaussians import ring_of_eight
from reflowbench.plugins.dataset import Field
from reflowbench.transport.assignment import assign

RADIUS, SD = 3.0, 0.3
LATTICE = 2048


class Haystack(Dataset):
    """Eight modes in two informative coordinates; all the others are standard normal noise."""

    dim: PositiveInt = 16

    def __post_init__(self) -> None:
        if self.dim < 2:
            raise ValueError("dim must be 2 or more.")

    @cached_property
    def mixture(self) -> GaussianMixture:
        ring, pad = ring_of_eight(RADIUS, SD), torch.nn.functional.pad
        extra = (0, self.dim - 2)
        return GaussianMixture(pad(ring.means, extra), pad(ring.sds, extra, value=1))

    def target(self, n: int, rng: torch.Generator) -> Tensor:
        return self.mixture.sample(n, rng)

    def ideal_field(self) -> Field:
        return self.mixture.field

    def w2_squared(self) -> float:
        """The noise stays put, and by symmetry each eighth of the plane goes to its own mode.

        That is solved on a golden-ratio lattice, to about 0.01%.
        """
        index = torch.arange(LATTICE, dtype=torch.float64) + 0.5
        radius, turn = (-2 * (index / LATTICE).log()).sqrt(), index * (1 + 5**0.5) / 2 % 1 - 0.5
        x0 = torch.view_as_real(torch.polar(radius, turn * math.pi / 4))
        x1 = torch.view_as_real(RADIUS + torch.polar(SD * radius, turn * 2 * math.pi))
        return float((x1[assign(x0, x1)] - x0).square().sum(1).mean())
