import torch
from torch import Tensor

from reflowbench import Dataset


class Checkerboard(Dataset):
    """Noise to the dark squares of a 4 × 4 board on [-4, 4]²."""

    def target(self, n: int, rng: torch.Generator) -> Tensor:
        column = torch.randint(4, (n,), generator=rng)
        row = 2 * torch.randint(2, (n,), generator=rng) + column % 2
        return 2 * (torch.stack([column, row], 1) + torch.rand(n, 2, generator=rng)) - 4
