from typing import ClassVar

from pydantic import PositiveInt
from torch import Tensor

from reflowbench import Context, Method
from reflowbench.training.compute.prices import assignment_seconds
from reflowbench.transport.memory import require_fit
from reflowbench.transport.stable import stable_match


class Stable(Method):
    """Gale-Shapley matching: no source and target are nearer each other than their partners."""

    batch: PositiveInt = 256
    reuse: PositiveInt | None = None

    on_host: ClassVar[bool] = True
    vector_conditions: ClassVar[bool] = True

    def __post_init__(self) -> None:
        require_fit(self.batch, self.batch)

    def match_many(self, x0: Tensor, x1: Tensor, ctx: Context) -> Tensor:
        ctx.charge(assignment_seconds(*x0.shape))
        return stable_match(*ctx.with_conditions(x0, x1), stacked=True)
