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
        third = replace(self, order=3, grid="clustered")
        if nfe > 4:
            return [third] if nfe > 8 else [third, replace(third, shift=0.5), self]
        shifted = self.shifted(0.33, 0.5, 0.7, 1.0, 2.0) if nfe > 1 else []
        return [*shifted, third] if nfe > 2 else [*shifted]
