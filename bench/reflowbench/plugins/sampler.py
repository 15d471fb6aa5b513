"""The contract of a sampler plugin."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Literal, Self

from pydantic import PositiveFloat
from torch import Tensor

from reflowbench.core import ode
from reflowbench.plugins.base import Plugin
from reflowbench.plugins.dataset import Field

Grid = Literal["even", "clustered"]


@dataclass(frozen=True)
class FinePaths:
    """A few hundred paths of a flow, solved finely."""

    times: Sequence[float]
    states: Sequence[Tensor]
    """Where the paths are at each of `times`, each (n, d)."""

    @classmethod
    def of(cls, velocity: Field, x0: Tensor, calls: int) -> Self:
        # Narrow axes of the data bend the paths at the very end.
        times = ode.shifted(ode.clustered_times(calls), 2)
        return cls(times, list(ode.adams(velocity, x0, times, order=3)))


class Sampler(Plugin):
    """A way from source points to samples, in a few calls of a velocity. Implement `sample`."""

    fewest_calls: ClassVar[int] = 1

    def sample(self, velocity: Field, x0: Tensor, nfe: int, fitted: dict[str, Tensor]) -> Tensor:
        """(n, d) -> (n, d), in at most `nfe` calls of velocity(x, t), each on all n points.

        `fitted` is what `fit` returned.
        """
        raise NotImplementedError(
            f"{self.name} must define sample(self, velocity, x0, nfe, fitted)."
        )

    def fit(self, velocity: Field, paths: FinePaths, nfe: int) -> dict[str, Tensor]:
        """Learn from the flow's own paths. The work is charged to the run."""
        return {}

    def variants(self, nfe: int) -> Iterable["Sampler"]:
        """The settings that are worth trying at this many calls, where a study names none."""
        return [self]

    @property
    def is_fitted(self) -> bool:
        return type(self).fit is not Sampler.fit


class Stepping(Sampler):
    """A rule for one step, on a grid of times. By default, the Runge-Kutta scheme of its name.

    A `shift` below 1 shortens the first steps, and a clustered grid those at both ends.
    """

    shift: PositiveFloat = 1.0
    grid: Grid = "even"

    def times(self, nfe: int) -> list[float]:
        steps = nfe // self.fewest_calls
        times = ode.clustered_times(steps) if self.grid == "clustered" else ode.even_times(steps)
        return ode.shifted(times, self.shift)

    def path(self, velocity: Field, x0: Tensor, times: Sequence[float]) -> Iterator[Tensor]:
        """The points at each of `times`, the first included."""
        return ode.trajectory(velocity, x0, self.name, times)

    def sample(self, velocity: Field, x0: Tensor, nfe: int, fitted: dict[str, Tensor]) -> Tensor:
        return deque(self.path(velocity, x0, self.times(nfe)), maxlen=1)[0]

    def shifted(self, *shifts: float) -> list[Sampler]:
        return [replace(self, shift=shift) for shift in shifts]
