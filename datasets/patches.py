import math

import torch
from pydantic import PositiveInt
from torch import Tensor

from reflowbench.datasets._photographs import PHOTOGRAPHS, ROWS, TILE, UNITS, crops, tiles
from reflowbench.plugins.dataset import FiniteDataset, Split


class Patches(FiniteDataset):
    """Noise to grey patches of `dim` pixels from two photographs, held out by region."""

    dim: PositiveInt = 64

    def __post_init__(self) -> None:
        if self.shape[1] > TILE:
            raise ValueError(
                f"dim={self.dim} is no patch: take a height times a width, each at most {TILE}."
            )

    @property
    def shape(self) -> tuple[int, int]:
        height = max(h for h in range(1, math.isqrt(self.dim) + 1) if self.dim % h == 0)
        return height, self.dim // height

    def load(self) -> tuple[None, Split]:
        photographs = [tiles(name) for name in PHOTOGRAPHS]

        def grey_patches(part: str) -> Tensor:
            regions = torch.cat([getattr(photograph, part) for photograph in photographs])
            return crops(regions.mean(3, keepdim=True), *self.shape, ROWS[part]).flatten(1)

        return None, Split(
            grey_patches("train"), grey_patches("heldout"), grey_patches("validation")
        )

    def units(self) -> str:
        return UNITS

    def restore(self, x: Tensor) -> Tensor:
        return 127.5 * (x + 1).view(-1, *self.shape)

    def images(self, x: Tensor) -> Tensor | None:
        return (self.restore(x) / 255).clamp(0, 1) if self.dim >= 16 else None
