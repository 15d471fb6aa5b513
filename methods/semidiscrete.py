from typing import ClassVar

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor

from reflowbench import Context, Method
from reflowbench.errors import ConvergenceError

DRAWS = 1024
SCORES_AT_ONCE = 2**18
# The draws that measure convergence: so many a row, and at least so many.
CHECKS_A_ROW, FEWEST_CHECKS = 4, 8192


class Semidiscrete(Method):
    """Send x0 to the training point with the highest g + x0·x1, with g fitted to use all equally.

    It records `marginal_chi2`, the χ² divergence of that use from uniform: 0 at convergence. Above
    `tolerance`, the flow would learn another target, so the cell fails.
    """

    iterations: PositiveInt = 1500
    tolerance: PositiveFloat | None = 0.1
    reuse: PositiveInt | None = None

    on_host: ClassVar[bool] = True

    def prepare(self, x1: Tensor, ctx: Context) -> None:
        # No potential can share a region between equal rows, so they are one point with more mass.
        points, counts = x1.unique(dim=0, return_counts=True)
        mass, centred, n = counts / len(x1), points - points.mean(0), len(points)

        def usage(draws: int) -> Tensor:
            chosen = _best(ctx.dataset.source(draws, ctx.rng).to(x1), centred, potential)
            return torch.bincount(chosen, minlength=n) / (draws * mass)

        ctx.charge(0)  # numpy's argmax is nothing beside the products, which are counted
        # The start is exact for clouds that differ by a shift and a scale.
        x0 = ctx.dataset.source(DRAWS, ctx.rng).to(x1)
        spread0, spread1 = (x.var(0, correction=0).mean().sqrt().clamp_min(1e-12) for x in (x0, x1))
        potential = -centred @ x0.mean(0) - centred.square().sum(1) * spread0 / spread1 / 2
        unit = spread0 * spread1 * x1.shape[1] ** 0.5 * min(DRAWS / len(x1), 1)
        for rate in torch.logspace(-1.5, -4.5, self.iterations):
            potential += rate * unit * (1 - usage(DRAWS)).clamp_min(-4 * max(len(x1) / DRAWS, 1))
        # Two independent counts, so that sampling noise does not add to the divergence.
        checks = max(CHECKS_A_ROW * len(x1), FEWEST_CHECKS)
        chi2 = float(mass @ ((usage(checks) - 1) * (usage(checks) - 1)))
        if self.tolerance and chi2 > self.tolerance:
            raise ConvergenceError(
                f"{self.name} uses its {len(x1):,} rows unevenly after {self.iterations:,} "
                f"iterations: marginal_chi2 is {chi2:.2g}, and the tolerance is {self.tolerance:g}."
                " Raise iterations, or set tolerance=none to train on these pairs all the same."
            )
        ctx.state.update(targets=points, potential=potential)
        ctx.record("marginal_chi2", chi2)

    def pair_many(self, x0: Tensor, x1: Tensor, ctx: Context) -> tuple[Tensor, Tensor]:
        ctx.charge(0)
        points = ctx.state["targets"]
        chosen = _best(x0.flatten(0, 1), points - points.mean(0), ctx.state["potential"])
        return x0, points[chosen].view_as(x0)


def _best(x0: Tensor, points: Tensor, potential: Tensor) -> Tensor:
    blocks = x0.split(max(SCORES_AT_ONCE // len(points), 64))
    # numpy's argmax is vectorised, and several times faster than torch's.
    best = [torch.addmm(potential, block, points.T).numpy().argmax(1) for block in blocks]
    return torch.cat([torch.from_numpy(indices) for indices in best])
