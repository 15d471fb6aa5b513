import math
from typing import ClassVar

import torch
from pydantic import PositiveInt
from torch import Tensor

from reflowbench import Context, Method
from reflowbench.core.randomness import draw_rows, stream
from reflowbench.training.compute.prices import assignment_seconds
from reflowbench.transport.assignment import assign
from reflowbench.transport.memory import require_fit

# SplitMix64 (Steele, Lea and Flood, 2014) in signed integers: its increment, shifts and factors.
INCREMENT = 0x9E3779B97F4A7C15 - 2**64
MIXING = ((30, 0xBF58476D1CE4E5B9 - 2**64), (27, 0x94D049BB133111EB - 2**64))


class Loom(Method):
    """Keep `copies` source points per training point, and write each batch's assignment back.

    Noise is kept as the seeds that it grows from. Other sources are kept as they are.
    """

    batch: PositiveInt = 256
    copies: PositiveInt = 4
    reuse: PositiveInt | None = None

    on_host: ClassVar[bool] = True

    def __post_init__(self) -> None:
        require_fit(self.batch, self.batch)

    def prepare(self, x1: Tensor, ctx: Context) -> None:
        slots = len(x1) * max(self.copies, math.ceil(self.batch / len(x1)))
        drawn = ctx.dataset.source(8, stream("probe"))
        if torch.equal(drawn, torch.randn(drawn.shape, generator=stream("probe"))):
            ctx.state.update(seeds=torch.randint(2**62, (slots,), generator=ctx.rng))
        else:
            ctx.state.update(sources=ctx.dataset.source(slots, ctx.rng).to(x1))
        ctx.state.update(targets=x1)

    def pair(self, x0: Tensor, x1: Tensor, ctx: Context) -> tuple[Tensor, Tensor]:
        seeded, targets = "seeds" in ctx.state, ctx.state["targets"]
        kept = ctx.state["seeds" if seeded else "sources"]
        slots = draw_rows(torch.arange(len(kept)), len(x0), ctx.rng)
        x1 = targets[slots % len(targets)]
        x0 = _noise(kept[slots], x1.shape[1]).to(x1) if seeded else kept[slots]
        match = assign(x1, x0)
        ctx.charge(assignment_seconds(1, *x0.shape))
        kept[slots] = kept[slots[match]]
        return x0[match], x1


def _noise(seeds: Tensor, dim: int) -> Tensor:
    """A standard normal row for each seed. A generator for each would cost more than the step."""
    bits = seeds[:, None] + INCREMENT * torch.arange(dim)
    for shift, factor in MIXING:
        bits = (bits ^ _top(bits, 64 - shift)) * factor
    return torch.special.ndtri((_top(bits, 23) + 0.5) / 2**23)


def _top(bits: Tensor, count: int) -> Tensor:
    return (bits >> (64 - count)) & (2**count - 1)
