import math
from typing import ClassVar

import torch
from pydantic import PositiveInt
from torch import Tensor

from reflowbench import Context, Method
from reflowbench.core.randomness import draw_rows
from reflowbench.training.compute.prices import assignment_seconds
from reflowbench.transport.assignment import assign
from reflowbench.transport.memory import require_fit


class Loom(Method):
    """Keep `copies` source points per training point, and write each batch's assignment back."""

    batch: PositiveInt = 256
    copies: PositiveInt = 4

    on_host: ClassVar[bool] = True

    def __post_init__(self) -> None:
        require_fit(self.batch, self.batch)

    def prepare(self, x1: Tensor, ctx: Context) -> None:
        slots = len(x1) * max(self.copies, math.ceil(self.batch / len(x1)))
        ctx.state.update(sources=ctx.dataset.source(slots, ctx.rng).to(x1), targets=x1)

    def pair(self, x0: Tensor, x1: Tensor, ctx: Context) -> tuple[Tensor, Tensor]:
        sources, targets = ctx.state["sources"], ctx.state["targets"]
        slots = draw_rows(torch.arange(len(sources)), len(x0), ctx.rng)
        x0, x1 = sources[slots], targets[slots % len(targets)]
        x0 = x0[assign(x1, x0)]
        ctx.charge(assignment_seconds(1, *x0.shape))
        sources[slots] = x0
        return x0, x1
