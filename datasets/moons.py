import math

import torch
from torch import Tensor

from reflowbench import Dataset


def two_moons(n: int, noise: float, rng: torch.Generator) -> Tensor:
    """The law of scikit-learn's make_moons, as independent draws."""
    angle = math.pi * torch.rand(n, generator=rng)
    lower = torch.randint(2, (n, 1), generator=rng)
    arc = torch.stack([angle.cos(), angle.sin()], 1)
    points = torch.where(lower == 1, torch.tensor([1, 0.5]) - arc, arc)
    return points + noise * torch.randn(n, 2, generator=rng)


class Moons(Dataset):
    """Noise to two interleaved half circles."""

    def target(self, n: int, rng: torch.Generator) -> Tensor:
        return 2 * two_moons(n, 0.05, rng) - torch.tensor([1.0, 0.0])
