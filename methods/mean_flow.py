from typing import ClassVar, Literal

import torch
from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor

from reflowbench import Context, Method, Model, Pairs
from reflowbench.methods.independent import Independent

# A central difference costs a third of forward-mode differentiation, and suits every network.
NUDGE = 0.004
# A step's error counts for no more than this many times the velocity's, or training may diverge.
LARGEST_ERROR = 2
# The papers' constants: the mean logit of a time, and what is added to an error in its weight.
LOGIT_MEAN, OFFSET = 0.4, 0.01


class MeanFlow(Method):
    """A few-step model u(x, t, h): the mean velocity over a step h, learned from its derivative.

    Geng et al., arXiv 2505.13447 and 2512.02012. The target is x1 - x0 + h du/dt, where the
    derivative keeps t + h fixed and follows the `tangent`: the network's own velocity, by its
    averaged or its live weights, or as in the first paper the pair's x1 - x0.

    One pair in `stride` learns a step, and the others the velocity itself. With a `power`, each
    squared error is divided by that power of itself, as in the papers.
    """

    base: Method = Independent()
    tangent: Literal["averaged", "live", "pair"] = "averaged"
    stride: PositiveInt = 4
    times: Literal["to_the_end", "logit_normal"] = "to_the_end"
    power: NonNegativeFloat | None = None

    takes_step: ClassVar[bool] = True
    learns_velocity: ClassVar[bool] = True

    def __post_init__(self) -> None:
        if self.stride < 2:
            raise ValueError("stride must be at least 2, so that some pairs learn the velocity.")

    def loss(self, model: Model, pairs: Pairs, ctx: Context) -> Tensor:
        some, rows = pairs.every(self.stride), slice(None, None, self.stride)
        start, length = self._steps(some.t, ctx.rng)
        x = some.x0.lerp(some.x1, start)
        xt, t, step = pairs.xt.clone(), pairs.t.clone(), torch.zeros_like(pairs.t)
        xt[rows], t[rows], step[rows] = x, start, length
        target = pairs.x1 - pairs.x0
        target[rows] += length * self._derivative(model, some._replace(xt=x, t=start), length)
        errors = (model(xt, t, step) - target).square().mean(1)
        return (self._weights(errors.detach(), x.shape[1]) * errors).mean()

    def generate(self, model: Model, x0: Tensor, nfe: int) -> Tensor:
        return super().generate(lambda x, t: model(x, t, step=1 / nfe), x0, nfe)

    def _steps(self, t: Tensor, rng: torch.Generator) -> tuple[Tensor, Tensor]:
        """Where each starts, and its length."""
        if self.times == "logit_normal":
            logits = LOGIT_MEAN + torch.randn(len(t), 2, generator=rng, device=t.device).to(t)
            start, end = logits.sigmoid().aminmax(dim=1, keepdim=True)
            return start, end - start
        # Half go all the way, as the only step of a one-step sample does.
        share = 2 * torch.rand(t.shape, generator=rng, device=t.device)
        return t, (1 - t) * share.clamp_max(1)

    @torch.no_grad()
    def _derivative(self, model: Model, at: Pairs, length: Tensor) -> Tensor:
        if self.tangent == "pair":
            v = at.x1 - at.x0
        else:
            v = model(at.xt, at.t, condition=at.condition, averaged=self.tangent == "averaged")
        # Both sides of the difference in one call.
        later, earlier = model(
            torch.cat([at.xt + NUDGE * v, at.xt - NUDGE * v]),
            torch.cat([at.t + NUDGE, at.t - NUDGE]),
            torch.cat([length - NUDGE, length + NUDGE]),
            condition=None if at.condition is None else torch.cat([at.condition] * 2),
        ).chunk(2)
        return (later - earlier) / (2 * NUDGE)

    def _weights(self, errors: Tensor, dim: int) -> Tensor:
        if self.power is not None:
            return (dim * errors + OFFSET) ** -self.power
        weights, rows = torch.ones_like(errors), slice(None, None, self.stride)
        if len(errors) > 1:
            limit = LARGEST_ERROR * errors[1 :: self.stride].mean()
            weights[rows] = torch.where(errors[rows] > limit, limit / errors[rows], 1)
        return weights
