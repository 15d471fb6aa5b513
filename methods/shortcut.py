from typing import ClassVar

import torch
from torch import Tensor
from torch.nn.functional import mse_loss

from reflowbench import Context, Method, Model, Pairs
from reflowbench.methods.independent import Independent

# One pair in this many learns a step of some length; the others, the velocity itself.
STRIDE = 4
# Steps of 1, 1/2, ... are learned, this many, and sampling takes no others.
LENGTHS = 5


class Shortcut(Method):
    """A few-step model u(x, t, h): one step of length h must equal two steps of h / 2.

    Frans et al., arXiv 2410.12557, without its clipping, which suits images only.
    """

    base: Method = Independent()

    takes_step: ClassVar[bool] = True

    def loss(self, model: Model, pairs: Pairs, ctx: Context) -> Tensor:
        some, target, step = pairs.every(STRIDE), pairs.x1 - pairs.x0, torch.zeros_like(pairs.t)
        level = torch.randint(LENGTHS, some.t.shape, generator=ctx.rng, device=step.device)
        length = 0.5**level
        # Rounding can make a time exactly 1, where no step starts.
        start = ((some.t / length).floor() * length).minimum(1 - length)
        x, half = some.x0.lerp(some.x1, start), length / 2
        shortest = level == LENGTHS - 1
        told = half * ~shortest
        with torch.no_grad():
            first = model(x, start, told, condition=some.condition)
            second = model(x + half * first, start + half, told, condition=some.condition)
        xt, t = pairs.xt.clone(), pairs.t.clone()
        xt[::STRIDE], t[::STRIDE], step[::STRIDE] = x, start, length
        # The midpoint rule founds the shortest steps: two of Euler's would shrink every sample.
        target[::STRIDE] = torch.where(shortest, second, (first + second) / 2)
        return mse_loss(model(xt, t, step), target)

    def generate(self, model: Model, x0: Tensor, nfe: int) -> Tensor:
        steps = min(2 ** (nfe.bit_length() - 1), 2 ** (LENGTHS - 1))
        return super().generate(lambda x, t: model(x, t, 1 / steps), x0, steps)
