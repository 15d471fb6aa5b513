"""A table's numbers: the flow of a Gaussian fit, and how a network corrects it.

Each shows the network `seen` standardised values, of which the first `waved` get waves too.
"""

from dataclasses import replace
from functools import partial

import torch
from torch import Tensor, nn

from reflowbench.core.randomness import draw_rows
from reflowbench.estimators.robust import tamed
from reflowbench.networks._gaussian_fit import GaussianFit, stretching
from reflowbench.networks._layers import FAR, Head, zeroed
from reflowbench.networks._leading_fit import LeadingFit
from reflowbench.plugins.network import Examples

# One-hot conditions add up to a constant, so their regression needs a ridge.
RIDGE = 1e-3


class AllAxes(nn.Module):
    """The flow of a Gaussian fit whose mean is linear in the condition.

    The network sees and corrects it twice: by column, where spikes lie, and along the fit's axes.
    """

    means: Tensor
    moments: Tensor
    slopes: Tensor

    def __init__(self, dim: int, conditions: int, width: int) -> None:
        super().__init__()
        self.waved, self.seen = dim, 2 * dim
        self.gaussian, self.head = GaussianFit(dim), zeroed(nn.Linear(width, 4 * dim))
        self.register_buffer("means", torch.zeros(2, dim))
        self.register_buffer("moments", torch.ones(3, dim))
        self.register_buffer("slopes", torch.zeros(conditions, dim))

    def fit(self, examples: Examples) -> None:
        gaussian = self.gaussian
        gaussian.fit(examples)
        self.means.copy_(gaussian.means @ gaussian.inverse)
        self.moments.copy_(gaussian.moments @ gaussian.inverse.square())
        if examples.condition is not None:
            given, x1 = examples.condition, tamed(examples.x1)
            centred = (given - given.mean(0)).double()
            gram = centred.T @ centred / len(given) + RIDGE * torch.eye(given.shape[1])
            self.slopes.copy_(torch.linalg.solve(gram, centred.T @ x1.double() / len(given)))
            rest = x1 - given @ self.slopes
            gaussian.fit(replace(examples, target=partial(draw_rows, rest), x1=rest))

    def forward(
        self, x: Tensor, t: Tensor, step: Tensor | None, condition: Tensor | None
    ) -> tuple[Tensor, Head]:
        foreseen = 0 if condition is None else condition @ self.slopes
        by_axis, velocity, axis_scale = self.gaussian(x - t * foreseen, t, step)
        inverse_sd = stretching(self.moments, t, None)[0]
        by_column = (x - torch.cat([1 - t, t], 1) @ self.means) * inverse_sd
        column_scale = (self.moments[0] * self.moments[2]).sqrt() * inverse_sd
        standard = torch.cat([by_column, by_axis], 1)

        def finish(hidden: Tensor) -> Tensor:
            shift, gain = self.head(hidden).chunk(2, 1)
            columns, axes = (shift + gain * standard.clamp(-FAR, FAR)).chunk(2, 1)
            along_axes = (velocity + axis_scale * axes) @ self.gaussian.inverse
            return foreseen + along_axes + column_scale * columns

        return standard, finish


class LeadingAxes(nn.Module):
    """For very many columns. The network sees the fit's leading axes, and the size of the rest."""

    def __init__(self, dim: int, axes: int, width: int) -> None:
        super().__init__()
        self.waved, self.seen = axes, axes + 1
        self.gaussian, self.head = LeadingFit(dim, axes), zeroed(nn.Linear(width, 2 * axes + 1))
        # The fit gives all of the rest one variance, and columns differ in theirs.
        self.gains = nn.Parameter(torch.zeros(3, dim))

    def fit(self, examples: Examples) -> None:
        self.gaussian.fit(examples)

    def forward(
        self, x: Tensor, t: Tensor, step: Tensor | None, _: Tensor | None
    ) -> tuple[Tensor, Head]:
        fit, reach = self.gaussian(x, t, step), self.gaussian.reach[:-1]
        size = (torch.linalg.vecdot(fit.rest, fit.rest)[:, None] / x.shape[1] + 0.05).log()

        def finish(hidden: Tensor) -> Tensor:
            shift, gain, gate = self.head(hidden).split([self.waved, self.waved, 1], 1)
            along_axes = (shift + gain * fit.leading.clamp(-FAR, FAR)) * fit.scale[:, :-1]
            times, scale = torch.cat([1 - t, t * (1 - t), t], 1), fit.scale[:, -1:]
            gains = torch.addmm(scale * gate, scale * times, self.gains)
            velocity = torch.addcmul(fit.velocity, gains, fit.rest)
            return torch.addmm(velocity, along_axes, self.gaussian.axes.T)

        # Wide axes are where the structure is; standardised, they would drown among the narrow.
        return torch.cat([fit.leading * (reach / reach.max()).sqrt(), size], 1), finish
