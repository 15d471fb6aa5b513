from typing import ClassVar

import torch
from pydantic import PositiveInt
from torch import Tensor

from reflowbench import Context, Cost, Method
from reflowbench.plugins.cost import SquaredEuclidean
from reflowbench.plugins.method import Conditions, Match
from reflowbench.training.compute.prices import PEER_FACTOR, assignment_seconds
from reflowbench.transport.assignment import Solver, assign
from reflowbench.transport.memory import require_fit, require_points_fit


class ExactOT(Method):
    """The cheapest permutation of each batch; every point is used once.

    With `replacement`, pairs are drawn from that permutation with replacement, as torchcfm does.
    """

    batch: PositiveInt = 256
    solver: Solver = "auction"
    cost: Cost = SquaredEuclidean()
    replacement: bool = False
    conditions: Conditions = "respect"
    reuse: PositiveInt | None = None

    on_host: ClassVar[bool] = True
    vector_conditions: ClassVar[bool] = True
    prepares_on_sample: ClassVar[bool] = True

    def __post_init__(self) -> None:
        if self.solver == "auction":
            require_points_fit(self.batch, 1)
        else:
            require_fit(self.batch, self.batch, bytes_per_pair=8)

    def prepare(self, x1: Tensor, ctx: Context) -> None:
        ctx.state.update(self.cost.fitted_to(x1, ctx.dataset))

    def match_many(self, x0: Tensor, x1: Tensor, ctx: Context) -> Match:
        y0, y1 = ctx.with_conditions(*(self.cost.embed(x, ctx.state) for x in (x0, x1)))
        match = assign(y0, y1, self.solver, stacked=True)
        ctx.charge(assignment_seconds(*y0.shape) * (1 if self.solver == "auction" else PEER_FACTOR))
        if not self.replacement:
            return match
        drawn = torch.randint(x0.shape[1], match.shape, generator=ctx.rng, device=x0.device)
        return drawn, match.gather(1, drawn)
