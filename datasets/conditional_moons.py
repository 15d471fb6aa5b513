import math
from typing import Literal

import torch
from torch import Tensor

from reflowbench import Dataset
from reflowbench.datasets.eight_gaussians import ring_of_eight


class ConditionalMoons(Dataset):
    """Eight modes to two moons, given which moon or the first coordinate, as Cheng and Schwing."""

    given: Literal["moon", "x"] = "moon"

    def source(self, n: int, rng: torch.Generator) -> Tensor:
        return ring_of_eight(radius=5, sd=0.1**0.25).sample(n, rng)

    def conditional_target(self, n: int, rng: torch.Generator) -> tuple[Tensor, Tensor]:
        angle, moon = math.pi * torch.rand(n, generator=rng), torch.randint(2, (n,), generator=rng)
        arc = torch.stack([angle.cos(), angle.sin()], 1)
        points = torch.where(moon[:, None] == 1, torch.tensor([1, 0.5]) - arc, arc)
        points = 3 * (points + 0.2 * torch.rand(n, 1, generator=rng)) - 1
        return points, moon if self.given == "moon" else points[:, :1]
