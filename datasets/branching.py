from collections import deque
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor

from reflowbench import Course, FiniteDataset
from reflowbench.core.ode import trajectory
from reflowbench.core.randomness import stream

DURATION, STEPS = 3.0, 32


class Branching(FiniteDataset):
    """A simulated time course with known paths: cells mature, and split into two fates.

    Each time has `cells` of its own, as in an experiment that destroys what it measures.
    """

    dim: Annotated[int, Field(ge=2)] = 4
    times: Annotated[int, Field(ge=3)] = 4
    cells: Annotated[int, Field(ge=64)] = 1000

    def load_course(self) -> Course:
        points = {}
        for i in range(self.times):
            time = DURATION * i / (self.times - 1)
            first = 0.4 * torch.randn(self.cells, self.dim, generator=stream("branching", i))
            points[time] = self.true_position(first, 0, time)
        return Course.of(points)

    def true_position(self, x: Tensor, start: float, end: float) -> Tensor:
        times = torch.linspace(start, end, STEPS + 1).tolist()
        return deque(trajectory(_velocity, x, "rk4", times), maxlen=1)[0]


def _velocity(x: Tensor, t: float) -> Tensor:
    """Maturity grows, faster in one fate. The fates part, and each further value follows one."""
    maturity, fate, markers = x[:, :1], x[:, 1:2], x[:, 2:]
    leaning = (2 * fate).tanh()
    signs = (-1) ** torch.arange(markers.shape[1])
    growth = (1 + 0.3 * leaning).expand_as(maturity)
    return torch.cat(
        [growth, 0.6 * leaning - 0.15 * fate, 0.3 * signs * leaning - 0.1 * markers], 1
    )
