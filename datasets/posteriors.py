"""Parameters given a simulated observation: three tasks of sbibm (Lueckmann et al., 2021)."""

import math
from functools import cached_property
from typing import Annotated, ClassVar

import torch
from pydantic import Field
from torch import Tensor

from reflowbench.core.randomness import stream
from reflowbench.dataio.prepare import Prepared, prepare
from reflowbench.datasets._prepared import PreparedData


class _Posterior(PreparedData):  # type: ignore[misc]
    """The prior is uniform from -`bound` to `bound`, on each of `parameters` axes."""

    simulations: Annotated[int, Field(ge=50)] = 10_000

    parameters: ClassVar[int] = 2
    bound: ClassVar[float]

    def simulate(self, theta: Tensor, rng: torch.Generator) -> Tensor:
        raise NotImplementedError

    @cached_property
    def prepared(self) -> Prepared:
        rng = stream("simulations")
        theta = self.bound * (2 * torch.rand(self.simulations, self.parameters, generator=rng) - 1)
        return prepare(theta.numpy(), condition=self.simulate(theta, rng).numpy())


class TwoMoons(_Posterior):
    """Noise to two parameters given an observation: a posterior of two thin crescents."""

    bound: ClassVar[float] = 1

    def simulate(self, theta: Tensor, rng: torch.Generator) -> Tensor:
        angle = math.pi * (torch.rand(len(theta), generator=rng) - 0.5)
        radius = 0.1 + 0.01 * torch.randn(len(theta), generator=rng)
        first, second = theta.T / 2**0.5
        across = radius * angle.cos() + 0.25 - (first + second).abs()
        return torch.stack([across, radius * angle.sin() + second - first], 1)


class GaussianMixture(_Posterior):
    """Noise to two parameters given an observation: a narrow posterior inside a wide one."""

    bound: ClassVar[float] = 10

    def simulate(self, theta: Tensor, rng: torch.Generator) -> Tensor:
        sd = torch.where(torch.rand(len(theta), 1, generator=rng) < 0.5, 1, 0.1)
        return theta + sd * torch.randn(theta.shape, generator=rng)


class Slcp(_Posterior):
    """Noise to five parameters given four points of a normal law: a posterior with four modes."""

    parameters: ClassVar[int] = 5
    bound: ClassVar[float] = 3

    def simulate(self, theta: Tensor, rng: torch.Generator) -> Tensor:
        first, other = torch.randn(2, len(theta), 4, generator=rng)
        correlation = theta[:, 4:].tanh()
        second = correlation * first + (1 - correlation**2).sqrt() * other
        points = theta[:, None, :2] + theta[:, None, 2:4] ** 2 * torch.stack([first, second], 2)
        return points.flatten(1)
