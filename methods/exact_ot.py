from typing import ClassVar

import torch
from pydantic import PositiveInt
from torch import Tensor

from reflowbench import Context, Cost, Method
from reflowbench.plugins.cost import SquaredEuclidean
from reflowbench.plugins.method import take
from reflowbench.transport.assignment import Solver, assign
from reflowbench.transport.memory import require_fit


class ExactOT(Method):
    """The cheapest permutation of each batch; every point is used once.

    With `replacement`, pairs are drawn from that permutation with replacement, as torchcfm does.
    """

    batch: PositiveInt = 256
    solver: Solver = "auction"
    cost: Cost = SquaredEuclidean()
    replacement: bool = False

    on_host: ClassVar[bool] = True

    def __post_init__(self) -> None:
        require_fit(self.batch, self.batch)

    def prepare(self, x1: Tensor, ctx: Context) -> None:
        ctx.state.update(self.cost.fit(x1))

    def pair_many(self, x0: Tensor, x1: Tensor, ctx: Context) -> tuple[Tensor, Tensor]:
        match = assign(self.cost.embed(x0, ctx.state), self.cost.embed(x1, ctx.state), self.solver)
        if not self.replacement:
            return x0, take(x1, match)
        drawn = torch.randint(x0.shape[1], match.shape, generator=ctx.rng, device=x0.device)
        return take(x0, drawn), take(x1, match.gather(1, drawn))
