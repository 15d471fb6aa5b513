"""The contract of a data set plugin."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from reflowbench.plugins.base import Plugin
from reflowbench.randomness import draw_rows, stream

Field = Callable[[Tensor, float], Tensor]
"""A velocity v(x, t) of points (n, d) at one time."""


class Dataset(Plugin):
    """A source and a target distribution. Implement `target`; everything else is optional.

    Samples are (n, d) float32 tensors on the CPU, and `rng` is the only source of randomness.
    A field named `dim` is the dimension axis of the report.
    """

    def target(self, n: int, rng: torch.Generator) -> Tensor:
        raise NotImplementedError(f"{self.name} must define target(self, n, rng).")

    def source(self, n: int, rng: torch.Generator) -> Tensor:
        return torch.randn(n, self.dimension, generator=rng)

    def heldout_target(self, n: int, rng: torch.Generator) -> Tensor:
        return self.target(n, rng)

    def heldout_source(self, n: int, rng: torch.Generator) -> Tensor:
        return self.source(n, rng)

    @cached_property
    def dimension(self) -> int:
        return getattr(self, "dim", None) or self.target(2, stream("shape")).shape[1]

    # Ground truth. Only evaluation and the reference methods read it.

    def w2_squared(self) -> float | None:
        """The exact squared 2-Wasserstein distance from source to target."""
        return None

    def ot_map(self) -> Callable[[Tensor], Tensor] | None:
        """The optimal transport map from source to target."""
        return None

    def ideal_field(self) -> Field | None:
        """E[X1 - X0 | Xt = x] under the independent coupling."""
        return None

    # Presentation.

    def units(self) -> str:
        return "the data set's own coordinates"

    def notes(self) -> tuple[str, ...]:
        """Lines to print before training, such as what was read and what was left out."""
        return ()

    def column_names(self) -> tuple[str, ...]:
        return tuple(f"x{i + 1}" for i in range(self.dimension))

    def restore(self, x: Tensor) -> Tensor:
        """Samples in the user's units and shape."""
        return x

    def images(self, x: Tensor) -> Tensor | None:
        """Samples as pictures in [0, 1], (n, height, width) or (n, height, width, 3)."""
        return None


@dataclass(frozen=True)
class Split:
    train: Tensor
    heldout: Tensor

    @classmethod
    def at_random(cls, points: Tensor, heldout: float) -> "Split":
        """The same split on every call, with that share of the rows held out."""
        shuffled = draw_rows(points.float(), len(points), stream("split"))
        count = round(heldout * len(points))
        return cls(train=shuffled[count:], heldout=shuffled[:count])


class FiniteDataset(Dataset):
    """Real data: a fixed set of points, of which evaluation sees only the held-out part."""

    def load(self) -> tuple[Split | None, Split]:
        """The source (None for standard normal noise) and the target."""
        raise NotImplementedError(f"{self.name} must define load(self).")

    @cached_property
    def splits(self) -> tuple[Split | None, Split]:
        return self.load()

    def target(self, n: int, rng: torch.Generator) -> Tensor:
        return draw_rows(self.splits[1].train, n, rng)

    def heldout_target(self, n: int, rng: torch.Generator) -> Tensor:
        return draw_rows(self.splits[1].heldout, n, rng)

    def source(self, n: int, rng: torch.Generator) -> Tensor:
        split = self.splits[0]
        return draw_rows(split.train, n, rng) if split else super().source(n, rng)

    def heldout_source(self, n: int, rng: torch.Generator) -> Tensor:
        split = self.splits[0]
        return draw_rows(split.heldout, n, rng) if split else super().source(n, rng)
