from dataclasses import replace
from typing import ClassVar

from reflowbench import Sampler, Stepping


class Euler(Stepping):
    """One call a step, along the slope at its start."""

    def variants(self, nfe: int) -> list[Sampler]:
        return {1: self.shifted(1.0), 2: self.shifted(0.4, 1.0), 4: self.shifted(1.0)}.get(nfe, [])


class Midpoint(Stepping):
    """Two calls a step, along the slope at its middle."""

    fewest_calls: ClassVar[int] = 2

    def variants(self, nfe: int) -> list[Sampler]:
        even, clustered = self.shifted, replace(self, grid="clustered").shifted
        by_calls = {
            2: even(1.0),
            4: even(0.2, 0.33, 0.5, 1.0, 2.0, 3.0),
            8: even(1.0) + clustered(2.0),
        }
        return by_calls.get(nfe) or clustered(2.0)


class Heun(Stepping):
    """Two calls a step, along the mean of the slopes at its ends."""

    fewest_calls: ClassVar[int] = 2

    def variants(self, nfe: int) -> list[Sampler]:
        return [self] if nfe == 4 else []


class Rk4(Stepping):
    """The classical rule of fourth order, at four calls a step."""

    fewest_calls: ClassVar[int] = 4

    def variants(self, nfe: int) -> list[Sampler]:
        return [self] if nfe == 8 else []
