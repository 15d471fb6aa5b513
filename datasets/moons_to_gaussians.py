import math

import torch
from torch import Tensor

from reflowbench import Dataset
from reflowbench.datasets.eight_gaussians import ring_of_eight
from reflowbench.datasets.moons import two_moons

NOISE = 0.1
# The mean and standard deviation of the moons, both coordinates pooled.
MEAN = 3 / 8
SD = math.sqrt((1 + 5 / 8 - 1 / math.pi) / 2 + NOISE**2 - MEAN**2)


class MoonsToGaussians(Dataset):
    """Two moons to eight modes of sd 1.5 on a circle of radius 12."""

    def source(self, n: int, rng: torch.Generator) -> Tensor:
        return (two_moons(n, NOISE, rng) - MEAN) * (7 / SD)

    def target(self, n: int, rng: torch.Generator) -> Tensor:
        return ring_of_eight(radius=12, sd=1.5).sample(n, rng)
