from typing import ClassVar

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.nn.functional import mse_loss

from reflowbench import Context, Method, Model, Pairs
from reflowbench.methods.independent import Independent

# One pair in this many learns a step of some length; the others, the velocity itself.
STRIDE = 4


class MeanFlow(Method):
    """A few-step model u(x, t, h): the mean velocity over a step h, learned from its derivative.

    Geng et al., arXiv 2505.13447, with no adaptive weight, which biases it in low dimension. With
    v = x1 - x0, the target is v + h du/dt, where the derivative follows v and keeps t + h fixed.
    """

    base: Method = Independent()

    takes_step: ClassVar[bool] = True

    def loss(self, model: Model, pairs: Pairs, ctx: Context) -> Tensor:
        some, target, step = pairs.every(STRIDE), pairs.x1 - pairs.x0, torch.zeros_like(pairs.t)
        # Half of the steps go all the way, as the last step of every sample does.
        share = 2 * torch.rand(some.t.shape, generator=ctx.rng, device=step.device)
        length, one = (1 - some.t) * share.clamp_max(1), torch.ones_like(share)
        moving = (some.xt, some.x1 - some.x0), (some.t, one), (length, -one)
        with torch.no_grad(), forward_ad.dual_level():
            duals = (forward_ad.make_dual(value.contiguous(), rate) for value, rate in moving)
            derivative = forward_ad.unpack_dual(model(*duals, condition=some.condition)).tangent
        step[::STRIDE] = length
        target[::STRIDE] += length * derivative
        return mse_loss(model(pairs.xt, pairs.t, step), target)

    def generate(self, model: Model, x0: Tensor, nfe: int) -> Tensor:
        return super().generate(lambda x, t: model(x, t, step=1 / nfe), x0, nfe)
