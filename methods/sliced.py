import torch
from pydantic import PositiveInt
from torch import Tensor

from reflowbench import Context, Method
from reflowbench.estimators.draw import take


class Sliced(Method):
    """Pair by rank along a random direction; keep the cheapest of several directions."""

    batch: PositiveInt = 256
    directions: PositiveInt = 8
    reuse: PositiveInt | None = None

    def match_many(self, x0: Tensor, x1: Tensor, ctx: Context) -> Tensor:
        k, _, dim = x0.shape
        axes = torch.randn(k, self.directions, dim, generator=ctx.rng, device=x0.device).to(x0)
        order0, order1 = (axes @ x0.mT).argsort(2), (axes @ x1.mT).argsort(2)
        matches = torch.empty_like(order0).scatter_(2, order0, order1)
        costs = [(take(x1, match) - x0).square().sum((1, 2)) for match in matches.unbind(1)]
        cheapest = torch.stack(costs).argmin(0)
        return matches[torch.arange(k, device=x0.device), cheapest]
