from collections.abc import Callable
from functools import cached_property

import torch
from pydantic import PositiveInt
from torch import Tensor

from reflowbench import Dataset
from reflowbench.core.randomness import stream

SHARPNESS = 4.0


class Brenier(Dataset):
    """Noise pushed through the gradient of a convex function: multimodal, with a known OT map.

    The function is a diagonal quadratic plus a log-sum-exp of `modes` linear terms, which pulls
    each point towards the centre that it faces.
    """

    dim: PositiveInt = 2
    modes: PositiveInt = 8

    @cached_property
    def directions(self) -> Tensor:
        rng = stream("brenier", self.dim)
        return torch.nn.functional.normalize(torch.randn(self.modes, self.dim, generator=rng))

    def gradient(self, x: Tensor) -> Tensor:
        directions = self.directions.to(x)
        shares = (SHARPNESS * x @ directions.T).softmax(1)
        curvature = torch.linspace(0.8, 0.4, self.dim).to(x)
        return curvature * x + shares @ (2 * self.dim**0.5 * directions)

    def target(self, n: int, rng: torch.Generator) -> Tensor:
        return self.gradient(self.source(n, rng))

    def ot_map(self) -> Callable[[Tensor], Tensor]:
        return self.gradient
