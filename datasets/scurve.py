import math

import torch
from torch import Tensor

from reflowbench import Dataset


class Scurve(Dataset):
    """Noise to an S: the law of scikit-learn's make_s_curve, seen from the side."""

    def target(self, n: int, rng: torch.Generator) -> Tensor:
        angle = 3 * math.pi * (torch.rand(n, generator=rng) - 0.5)
        curve = torch.stack([angle.sin(), angle.sign() * (angle.cos() - 1)], 1)
        return 1.5 * (curve + 0.05 * torch.randn(n, 2, generator=rng))
