from typing import ClassVar

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor

from reflowbench import Context, Cost, Method
from reflowbench.plugins.cost import SquaredEuclidean
from reflowbench.plugins.method import Conditions
from reflowbench.training.compute.prices import sinkhorn_seconds
from reflowbench.transport.entropic import epsilon_unit, sinkhorn
from reflowbench.transport.memory import require_fit

# Plan entries solved in one call: few enough to stay in a CPU's cache, enough to fill a GPU.
ENTRIES = {"cpu": 2**19, "cuda": 2**27}


class Sinkhorn(Method):
    """One target per source, drawn from each batch's converged entropic plan."""

    batch: PositiveInt = 256
    epsilon: PositiveFloat = 0.05
    absolute: bool = False
    cost: Cost = SquaredEuclidean()
    conditions: Conditions = "respect"
    reuse: PositiveInt | None = None

    vector_conditions: ClassVar[bool] = True
    prepares_on_sample: ClassVar[bool] = True

    def __post_init__(self) -> None:
        require_fit(self.batch, self.batch)

    def prepare(self, x1: Tensor, ctx: Context) -> None:
        ctx.state.update(self.cost.fitted_to(x1, ctx.dataset))

    def match_many(self, x0: Tensor, x1: Tensor, ctx: Context) -> Tensor:
        uniform = torch.rand(x0.shape[:2], generator=ctx.rng, device=x0.device)
        y0, y1 = (self.cost.embed(x, ctx.state) for x in (x0, x1))
        epsilon, absolute = self.epsilon, self.absolute
        stacks = (*ctx.with_conditions(y0, y1), uniform)
        if stacks[0] is not y0 and not absolute:
            # The weight of the condition would otherwise set the unit of epsilon.
            epsilon, absolute = epsilon * epsilon_unit(y0, y1, stacked=True), True
        at_once = max(ENTRIES["cuda" if x0.is_cuda else "cpu"] // x0.shape[1] ** 2, 1)
        drawn = []
        for sources, targets, numbers in zip(*(x.split(at_once) for x in stacks), strict=True):
            solution = sinkhorn(sources, targets, epsilon, absolute=absolute, stacked=True)
            k, n, dim = sources.shape
            ctx.charge(sinkhorn_seconds(k, n, dim, float(solution.iterations.mean())))
            ctx.record("marginal_error", solution.marginal_error)
            ctx.record("iterations", solution.iterations)
            ctx.record("entropy", solution.entropy)
            drawn.append(solution.draw(numbers))
        return torch.cat(drawn)
