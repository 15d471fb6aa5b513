from typing import ClassVar

import torch
from torch import Tensor

from reflowbench import Context, Method, Model, Pairs
from reflowbench.methods.independent import Independent

# One pair in this many learns a step of some length; the others, the velocity itself.
STRIDE = 4
# A central difference costs a third of forward-mode differentiation, and suits every network.
NUDGE = 0.004
# From this dimension on, large errors are weighted down. Below it, that would bias the flow.
WEIGHTED_FROM = 8


class MeanFlow(Method):
    """A few-step model u(x, t, h): the mean velocity over a step h, learned from its derivative.

    Geng et al., arXiv 2505.13447. With v = x1 - x0, the target is v + h du/dt, where the
    derivative follows v and keeps t + h fixed.
    """

    base: Method = Independent()

    takes_step: ClassVar[bool] = True

    def loss(self, model: Model, pairs: Pairs, ctx: Context) -> Tensor:
        some, target, step = pairs.every(STRIDE), pairs.x1 - pairs.x0, torch.zeros_like(pairs.t)
        # Many steps start early and go all the way, as the only step of a one-step sample does.
        start, v = some.t**3, some.x1 - some.x0
        share = 2 * torch.rand(start.shape, generator=ctx.rng, device=step.device)
        x, length = some.x0 + start * v, (1 - start) * share.clamp_max(1)
        with torch.no_grad():
            later, earlier = (
                model(x + nudge * v, start + nudge, length - nudge, condition=some.condition)
                for nudge in (NUDGE, -NUDGE)
            )
        xt, t = pairs.xt.clone(), pairs.t.clone()
        xt[::STRIDE], t[::STRIDE], step[::STRIDE] = x, start, length
        target[::STRIDE] += length * (later - earlier) / (2 * NUDGE)
        errors = (model(xt, t, step) - target).square().mean(1)
        if target.shape[1] < WEIGHTED_FROM or len(errors) < STRIDE:
            return errors.mean()
        weights, sizes = torch.ones_like(errors), errors.detach()
        weights[::STRIDE] = (2 * sizes[1::STRIDE].mean() / sizes[::STRIDE]).clamp_max(1)
        return (weights * errors).mean()

    def generate(self, model: Model, x0: Tensor, nfe: int) -> Tensor:
        return super().generate(lambda x, t: model(x, t, step=1 / nfe), x0, nfe)
