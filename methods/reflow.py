from dataclasses import replace

from pydantic import PositiveInt
from torch import Tensor

from reflowbench import Context, Method, Schedule
from reflowbench.methods.independent import Independent
from reflowbench.ode import FixedSolver, uniform_times


class Reflow(Method):
    """Pair each source point with where the previous round's flow takes it, and train again."""

    base: Method = Independent()
    rounds: PositiveInt = 1
    solver: FixedSolver = "midpoint"
    nfe: PositiveInt = 32
    pairs: PositiveInt = 32768
    steps: PositiveInt | None = None
    warm_start: bool = True

    def __post_init__(self) -> None:
        uniform_times(self.solver, self.nfe)
        if self.rounds > 100:
            raise ValueError("the limit is 100 rounds.")

    def teacher(self) -> Method:
        return self.base if self.rounds == 1 else replace(self, rounds=self.rounds - 1)

    def schedule(self) -> Schedule:
        return Schedule(steps=self.steps, pairs=self.pairs, warm_start=self.warm_start)

    def pair_many(self, x0: Tensor, x1: Tensor, ctx: Context) -> tuple[Tensor, Tensor]:
        return x0, ctx.flow(x0.flatten(0, 1), self.solver, self.nfe).view_as(x0)
