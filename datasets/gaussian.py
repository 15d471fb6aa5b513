import math
from collections.abc import Callable
from functools import cached_property
from typing import Literal

import torch
from pydantic import PositiveInt
from torch import Tensor

from reflowbench import Dataset
from reflowbench.core.randomness import random_rotation, stream
from reflowbench.datasets._closed_forms import GaussianPair
from reflowbench.plugins.dataset import Field


class Gaussian(Dataset):
    """One Gaussian to another; everything about the pair is known.

    `diagonal`: N(0, I) to a target shifted by 1 on each axis, with sds from 2 down to 0.5.
    `correlated`: that target along random axes.
    `rotated`: sds from 2 down to 0.5, to the same turned by 60° in planes that join a wide axis to
    a narrow one. The covariances do not commute, so reflow stops short of OT.
    """

    dim: PositiveInt = 2
    covariance: Literal["diagonal", "correlated", "rotated"] = "diagonal"

    def __post_init__(self) -> None:
        if self.covariance == "rotated" and self.dim < 2:
            raise ValueError("covariance=rotated needs dim of 2 or more.")

    @cached_property
    def sds(self) -> Tensor:
        return 2 ** torch.linspace(1, -1, self.dim)

    @cached_property
    def axes(self) -> Tensor:
        """The target's principal axes, as rows."""
        if self.covariance == "correlated":
            return random_rotation(self.dim, stream("gaussian", self.dim)).float()
        if self.covariance == "diagonal":
            return torch.eye(self.dim)
        sign = torch.linspace(1, -1, self.dim).round(decimals=6).sign()
        cosine = 1 - sign.abs() * (1 - math.cos(math.pi / 3))
        return cosine.diag() + (sign * math.sin(math.pi / 3)).diag().flip(1)

    @cached_property
    def pair(self) -> GaussianPair:
        variances, axes = self.sds.double().square(), self.axes.double()
        ones, rotated = torch.ones_like(variances), self.covariance == "rotated"
        return GaussianPair(
            cov0=(variances if rotated else ones).diag(),
            cov1=axes.T @ variances.diag() @ axes,
            shift=ones * (not rotated),
        )

    def source(self, n: int, rng: torch.Generator) -> Tensor:
        noise = super().source(n, rng)
        return noise * self.sds if self.covariance == "rotated" else noise

    def target(self, n: int, rng: torch.Generator) -> Tensor:
        x = torch.randn(n, self.dim, generator=rng) * self.sds
        return (x if self.covariance == "diagonal" else x @ self.axes) + self.pair.shift.float()

    def w2_squared(self) -> float:
        return self.pair.w2_squared()

    def ot_map(self) -> Callable[[Tensor], Tensor]:
        return self.pair.ot_map

    def ideal_field(self) -> Field:
        return self.pair.field()
