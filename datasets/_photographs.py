"""Patches of scikit-learn's two photographs, split by region so that no pixel is on both sides."""

import torch
from torch import Tensor

from reflowbench.core.randomness import stream
from reflowbench.plugins.dataset import Split

PHOTOGRAPHS = ("china.jpg", "flower.jpg")
UNITS = "pixel values scaled to [-1, 1]"
TILE = 32
ROWS = {"train": 16384, "heldout": 4096, "validation": 2048}


def pixels(name: str) -> Tensor:
    """The photograph as (height, width, 3) in [-1, 1]."""
    from sklearn.datasets import load_sample_image

    return torch.tensor(load_sample_image(name)) / 127.5 - 1


def tiles(name: str) -> Split:
    """The photograph as (tiles, TILE, TILE, 3), split along diagonals of tiles."""
    grid = pixels(name).unfold(0, TILE, TILE).unfold(1, TILE, TILE).movedim(2, -1)
    diagonal = (torch.arange(grid.shape[0])[:, None] + torch.arange(grid.shape[1])) % 8
    heldout, validation = diagonal % 4 == 0, diagonal == 2
    return Split(grid[~heldout & ~validation], grid[heldout], grid[validation])


def crops(regions: Tensor, height: int, width: int, count: int) -> Tensor:
    """Patches (count, height, width, channels) at distinct random places, region by region."""
    regions = regions[torch.randperm(len(regions), generator=stream("regions"))]
    windows = regions.unfold(1, height, 1).unfold(2, width, 1).movedim(3, -1)
    places = torch.randperm(windows.shape[:3].numel(), generator=stream("crops"))[:count]
    places = places.sort().values
    region, place = places // windows.shape[1:3].numel(), places % windows.shape[1:3].numel()
    return windows[region, place // windows.shape[2], place % windows.shape[2]]
