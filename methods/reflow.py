from dataclasses import replace
from typing import ClassVar

from pydantic import PositiveInt
from torch import Tensor

from reflowbench import Context, Method, Schedule
from reflowbench.core.ode import FixedSolver, uniform_times
from reflowbench.methods.independent import Independent
from reflowbench.plugins.method import Share, TimeDensity


class Reflow(Method):
    """Pair each source point with where the previous round's flow takes it, and train again.

    The base gets `share` of the budget, and the rounds divide the rest equally.
    """

    base: Method = Independent()
    rounds: PositiveInt = 1
    share: Share = 0.5
    solver: FixedSolver | None = None
    nfe: PositiveInt = 16
    reuse: PositiveInt = 12
    pairs: PositiveInt | None = None
    steps: PositiveInt | None = None
    warm_start: bool = True
    time_density: TimeDensity | None = "u_shaped"

    vector_conditions: ClassVar[bool] = True

    def __post_init__(self) -> None:
        uniform_times(self.solver or "euler", self.nfe)
        if self.rounds > 100:
            raise ValueError("the limit is 100 rounds.")

    @property
    def earlier_share(self) -> float:
        """The share of the budget that is spent before the last round."""
        return 1 - (1 - self.share) / self.rounds

    def teacher(self) -> Method:
        if self.rounds == 1:
            return self.base
        return replace(self, rounds=self.rounds - 1, share=self.share / self.earlier_share)

    def schedule(self) -> Schedule:
        return Schedule(
            self.steps,
            self.pairs,
            self.warm_start,
            self.reuse,
            self.earlier_share,
            self.time_density,
        )

    def pair_many(self, x0: Tensor, x1: Tensor, ctx: Context) -> tuple[Tensor, Tensor]:
        return x0, ctx.flow(x0.flatten(0, 1), self.solver, self.nfe).view_as(x0)
