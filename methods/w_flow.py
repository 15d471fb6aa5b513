from typing import ClassVar

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor
from torch.nn.functional import mse_loss

from reflowbench import Context, Cost, Method, Model, Pairs
from reflowbench.errors import InputError
from reflowbench.estimators.draw import as_vectors
from reflowbench.plugins.cost import SquaredEuclidean
from reflowbench.training.compute.prices import sinkhorn_seconds
from reflowbench.transport.entropic import sinkhorn

# Of a plan's marginals. The noise of a batch is far larger.
TOLERANCE = 0.05


class WFlow(Method):
    """A one-step generator with no teacher, whose samples descend a Sinkhorn divergence.

    Han et al., arXiv 2605.11755. Each `group` of samples moves to where entropic OT to as many
    real rows takes it, less where OT to a second group of samples does. `epsilon` is a share of the
    mean squared distance between real rows. Samples move in the features of `cost`.

    Conditions are further coordinates, which do not move. All three groups have the same ones, so
    where the samples are right the two moves cancel on average.
    """

    group: PositiveInt = 128
    epsilon: PositiveFloat = 0.04
    cost: Cost = SquaredEuclidean()

    takes_step: ClassVar[bool] = True
    prepares_on_sample: ClassVar[bool] = True

    def prepare(self, x1: Tensor, ctx: Context) -> None:
        ctx.state.update(self.cost.fitted_to(x1, ctx.dataset))

    def loss(self, model: Model, pairs: Pairs, ctx: Context) -> Tensor:
        if len(pairs.x0) < 2:
            raise InputError(f"{self.name} compares samples, so it needs a batch of at least 2.")
        groups = max(len(pairs.x0) // self.group, 2)
        size = len(pairs.x0) // groups

        def grouped(x: Tensor) -> Tensor:
            return x[: groups * size].unflatten(0, (groups, size))

        ours = self.cost.embed(grouped(self.generate(model, pairs.x0, 1)), ctx.state)
        with torch.no_grad():
            # From the sources of another group, under this group's conditions.
            second = self.generate(model, ctx.other_sources(pairs, size), 1)
            real, own = (self.cost.embed(grouped(x), ctx.state) for x in (pairs.x1, second))
            given = None if pairs.condition is None else grouped(_vectors(pairs.condition))
            move = self._move(ours, real, own, given, ctx)
        return mse_loss(ours, ours.detach() + move)

    def generate(self, model: Model, x0: Tensor, nfe: int) -> Tensor:
        # With a step of 1, the default networks start as the map between Gaussian fits.
        return x0 + model(x0, 0.0, step=1.0)

    def _move(
        self, ours: Tensor, real: Tensor, own: Tensor, given: Tensor | None, ctx: Context
    ) -> Tensor:
        """All are (groups, size, any)."""
        variance, ends = _variance(real), torch.cat([real, own])
        x, y = ours.repeat(2, 1, 1), ends
        if given is not None:
            given = given * (variance / _variance(given)) ** 0.5
            x, y = (torch.cat([cloud, given.repeat(2, 1, 1)], 2) for cloud in (x, y))
        epsilon = self.epsilon * 2 * variance
        solution = sinkhorn(x, y, epsilon, stacked=True, absolute=True, tolerance=TOLERANCE)
        problems, size, dim = x.shape
        ctx.charge(sinkhorn_seconds(problems, size, dim, float(solution.iterations.mean())))
        to_real, to_own = (solution.plan @ ends).chunk(2)
        return (to_real - to_own) * size


def _vectors(condition: Tensor) -> Tensor:
    return as_vectors(condition, int(condition.max()) + 1)


def _variance(groups: Tensor) -> float:
    """Summed over the coordinates; 1 where all rows are the same, and any unit will do."""
    rows = groups.flatten(0, 1)
    return float((rows - rows[0]).var(0).sum()) or 1.0
