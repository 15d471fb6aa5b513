"""Points together with their conditions."""

from dataclasses import dataclass

import torch
from torch import Tensor

from reflowbench.core.randomness import draw_rows
from reflowbench.dataio.packed import Packed


@dataclass(frozen=True)
class Pool:
    """Rows to draw from. Indexing gives a Draw."""

    points: Tensor | Packed
    """(n, d)"""
    condition: Tensor | None = None
    """Class indices (n,), or vectors (n, c)."""

    def __len__(self) -> int:
        return len(self.points)

    def __getitem__(self, rows: slice | Tensor) -> "Draw":
        return Draw(self.points[rows], None if self.condition is None else self.condition[rows])

    def resample(self, n: int, rng: torch.Generator) -> "Draw":
        """n rows in random order; a row repeats only after all have been used."""
        return self[draw_rows(torch.arange(len(self)), n, rng)]


@dataclass(frozen=True)
class Draw(Pool):
    points: Tensor

    def to(self, device: torch.device) -> "Draw":
        condition = None if self.condition is None else self.condition.to(device)
        return Draw(self.points.to(device), condition)


def concatenate(draws: list[Draw]) -> Draw:
    conditions = [draw.condition for draw in draws if draw.condition is not None]
    return Draw(torch.cat([d.points for d in draws]), torch.cat(conditions) if conditions else None)


def as_vectors(condition: Tensor, width: int) -> Tensor:
    """Class indices as one-hot rows of that width; vectors as they are."""
    if condition.is_floating_point():
        return condition
    return (condition[:, None] == torch.arange(width, device=condition.device)).float()


def take(points: Tensor, indices: Tensor) -> Tensor:
    """Rows by index, batch by batch: (k, n, d) and (k, m) -> (k, m, d)."""
    k, n, d = points.shape
    offsets = n * torch.arange(k, device=indices.device)[:, None]
    return points.reshape(-1, d).index_select(0, (indices + offsets).flatten()).view(k, -1, d)
