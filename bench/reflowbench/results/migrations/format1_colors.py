"""The rows that a format 1 flow on `colors` started from, which that format did not store."""

import torch
from torch import Tensor

from reflowbench.core.randomness import stream


def sources() -> Tensor:
    """Pixels from every fourth diagonal of tiles."""
    from sklearn.datasets import load_sample_image

    pixels = torch.tensor(load_sample_image("china.jpg")) / 127.5 - 1
    grid = pixels.unfold(0, 32, 32).unfold(1, 32, 32).movedim(2, -1)
    heldout = grid[(torch.arange(len(grid))[:, None] + torch.arange(grid.shape[1])) % 4 == 0]
    colours = heldout.reshape(-1, 3)
    return colours[torch.randperm(len(colours), generator=stream("crops"))[:4096]]
