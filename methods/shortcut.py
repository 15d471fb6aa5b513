from functools import partial
from typing import Annotated, ClassVar

import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor
from torch.nn.functional import mse_loss

from reflowbench import Context, Method, Model, Pairs
from reflowbench.methods.independent import Independent


class Shortcut(Method):
    """A few-step model u(x, t, h): one step of length h must equal two steps of h / 2.

    Frans et al., arXiv 2410.12557. One pair in `stride` learns a step, and the others the velocity
    itself. Steps have so many `lengths`, 1, 1/2 and so on, and sampling takes no others. The two
    half steps are taken by the `averaged` weights. `clip` bounds the point between them and the
    target, which suits only data of a known range.
    """

    base: Method = Independent()
    stride: PositiveInt = 4
    lengths: Annotated[int, Field(ge=1, le=16)] = 5
    averaged: bool = True
    clip: PositiveFloat | None = None

    takes_step: ClassVar[bool] = True
    learns_velocity: ClassVar[bool] = True

    def __post_init__(self) -> None:
        if self.stride < 2:
            raise ValueError("stride must be at least 2, so that some pairs learn the velocity.")

    def loss(self, model: Model, pairs: Pairs, ctx: Context) -> Tensor:
        some, rows = pairs.every(self.stride), slice(None, None, self.stride)
        level = torch.randint(self.lengths, some.t.shape, generator=ctx.rng, device=some.t.device)
        length = 0.5**level
        # Rounding can make a time exactly 1, where no step starts.
        start = ((some.t / length).floor() * length).minimum(1 - length)
        x, half = some.x0.lerp(some.x1, start), length / 2
        shortest = level == self.lengths - 1
        teacher = partial(
            model, step=half * ~shortest, condition=some.condition, averaged=self.averaged
        )
        with torch.no_grad():
            first = teacher(x, start)
            second = teacher(self._clipped(x + half * first), start + half)
        xt, t, step = pairs.xt.clone(), pairs.t.clone(), torch.zeros_like(pairs.t)
        xt[rows], t[rows], step[rows] = x, start, length
        target = pairs.x1 - pairs.x0
        # The midpoint rule founds the shortest steps: two of Euler's would shrink every sample.
        target[rows] = self._clipped(torch.where(shortest, second, (first + second) / 2))
        return mse_loss(model(xt, t, step), target)

    def generate(self, model: Model, x0: Tensor, nfe: int) -> Tensor:
        steps = min(2 ** (nfe.bit_length() - 1), 2 ** (self.lengths - 1))
        return super().generate(lambda x, t: model(x, t, 1 / steps), x0, steps)

    def _clipped(self, x: Tensor) -> Tensor:
        return x.clamp(-self.clip, self.clip) if self.clip else x
