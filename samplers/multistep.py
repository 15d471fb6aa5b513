from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Annotated

from pydantic import Field as Bounds
from torch import Tensor

from reflowbench import Sampler, Stepping
from reflowbench.core.ode import adams
from reflowbench.plugins.dataset import Field


class Multistep(Stepping):
    """The Adams-Bashforth rule: one call a step, which extrapolates the last `order` slopes."""

    order: Annotated[int, Bounds(ge=2, le=4)] = 2

    def path(self, velocity: Field, x0: Tensor, times: Sequence[float]) -> Iterator[Tensor]:
        return adams(velocity, x0, times, self.order)

    def variants(self, nfe: int) -> list[Sampler]:
        even, clustered = self.shifted, replace(self, order=3, grid="clustered").shifted
        by_calls = {
            2: even(0.33, 0.5, 0.7, 1.0, 2.0),
            4: [*even(0.33, 0.5, 0.7, 1.0, 2.0), replace(self, grid="clustered"), *clustered(1.0)],
            8: even(1.0) + clustered(0.5, 1.0),
            16: clustered(0.7, 2.0),
            32: clustered(2.0),
        }
        return by_calls.get(nfe, [])
