from typing import ClassVar, Literal

from pydantic import PositiveInt
from torch import Tensor
from torch.nn.functional import l1_loss, mse_loss

from reflowbench import Context, Method, Model, Pairs, Schedule
from reflowbench.core.ode import FixedSolver, uniform_times
from reflowbench.methods.independent import Independent
from reflowbench.plugins.method import Share


class Distil(Method):
    """A one-step student: regress the whole step from a source point to where the base takes it.

    Liu, Gong and Liu, arXiv 2209.03003. The base gets `share` of the budget.
    """

    base: Method = Independent()
    share: Share = 0.5
    solver: FixedSolver | None = None
    nfe: PositiveInt = 16
    reuse: PositiveInt = 12
    error: Literal["absolute", "squared"] = "absolute"
    """The paper's is squared. Where the student is unsure, that gives a mean that no row has."""

    vector_conditions: ClassVar[bool] = True

    def __post_init__(self) -> None:
        uniform_times(self.solver or "euler", self.nfe)

    def teacher(self) -> Method:
        return self.base

    def schedule(self) -> Schedule:
        return Schedule(warm_start=True, reuse=self.reuse, teacher_share=self.share)

    def pair_many(self, x0: Tensor, x1: Tensor, ctx: Context) -> tuple[Tensor, Tensor]:
        return x0, ctx.flow(x0.flatten(0, 1), self.solver, self.nfe).view_as(x0)

    def loss(self, model: Model, pairs: Pairs, ctx: Context) -> Tensor:
        distance = l1_loss if self.error == "absolute" else mse_loss
        return distance(model(pairs.x0, 0.0), pairs.x1 - pairs.x0)

    def generate(self, model: Model, x0: Tensor, nfe: int) -> Tensor:
        return x0 + model(x0, 0.0)
