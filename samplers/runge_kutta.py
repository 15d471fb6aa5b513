from typing import ClassVar

from reflowbench import Sampler, Stepping


class Euler(Stepping):
    """One call a step, along the slope at its start."""

    def variants(self, nfe: int) -> list[Sampler]:
        return [self, *(self.on_grids("even", 0.4, 2.5) if 1 < nfe <= 4 else [])] * (nfe <= 8)


class Midpoint(Stepping):
    """Two calls a step, along the slope at its middle."""

    fewest_calls: ClassVar[int] = 2

    def variants(self, nfe: int) -> list[Sampler]:
        return [self, *(self.on_grids("even", 0.2, 0.33, 0.5, 2.0) if 2 < nfe <= 4 else [])]


class Heun(Stepping):
    """Two calls a step, along the mean of the slopes at its ends."""

    fewest_calls: ClassVar[int] = 2

    def variants(self, nfe: int) -> list[Sampler]:
        return [self] * (nfe <= 4)


class Rk4(Stepping):
    """The classical rule of fourth order, at four calls a step."""

    fewest_calls: ClassVar[int] = 4

    def variants(self, nfe: int) -> list[Sampler]:
        return [self] * (nfe <= 8)
