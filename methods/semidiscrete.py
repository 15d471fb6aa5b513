from typing import ClassVar

import torch
from pydantic import PositiveInt
from torch import Tensor

from reflowbench import Context, Method

DRAWS = 1024
SCORES_AT_ONCE = 2**18


class Semidiscrete(Method):
    """Send x0 to the training point with the highest g + x0·x1, with g fitted to use all equally.

    It records `marginal_chi2`, the χ² divergence of that use from uniform: 0 at convergence.
    """

    iterations: PositiveInt = 1500

    on_host: ClassVar[bool] = True

    def prepare(self, x1: Tensor, ctx: Context) -> None:
        def usage(draws: int) -> Tensor:
            chosen = _best(ctx.dataset.source(draws, ctx.rng).to(x1), centred, potential)
            return torch.bincount(chosen, minlength=len(x1)) * (len(x1) / draws)

        ctx.charge(0)  # numpy's argmax is nothing beside the products, which are counted
        # The start is exact for clouds that differ by a shift and a scale.
        x0, centred = ctx.dataset.source(DRAWS, ctx.rng).to(x1), x1 - x1.mean(0)
        spread0, spread1 = (x.var(0, correction=0).mean().sqrt().clamp_min(1e-12) for x in (x0, x1))
        potential = -centred @ x0.mean(0) - centred.square().sum(1) * spread0 / spread1 / 2
        unit = spread0 * spread1 * x1.shape[1] ** 0.5 * min(DRAWS / len(x1), 1)
        for rate in torch.logspace(-1.5, -4.5, self.iterations):
            potential += rate * unit * (1 - usage(DRAWS)).clamp_min(-4 * max(len(x1) / DRAWS, 1))
        ctx.state.update(targets=x1, centred=centred, potential=potential)
        # Two independent counts, so that sampling noise does not add to the divergence.
        ctx.record("marginal_chi2", (usage(4 * len(x1)) * usage(4 * len(x1))).mean() - 1)

    def pair(self, x0: Tensor, x1: Tensor, ctx: Context) -> tuple[Tensor, Tensor]:
        ctx.charge(0)
        return x0, ctx.state["targets"][_best(x0, ctx.state["centred"], ctx.state["potential"])]


def _best(x0: Tensor, points: Tensor, potential: Tensor) -> Tensor:
    blocks = x0.split(max(SCORES_AT_ONCE // len(points), 64))
    # numpy's argmax is vectorised, and several times faster than torch's.
    best = [torch.addmm(potential, block, points.T).numpy().argmax(1) for block in blocks]
    return torch.cat([torch.from_numpy(indices) for indices in best])
