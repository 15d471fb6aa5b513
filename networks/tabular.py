import math
from typing import Annotated, ClassVar

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import layer_norm, silu

from reflowbench import Inputs, Network
from reflowbench.core.precision import autocast
from reflowbench.dataio.transforms import HOT
from reflowbench.networks._categories import Categories
from reflowbench.networks._layers import AMPLE_ROWS, dropout_for, dropped, zeroed
from reflowbench.networks._numbers import AllAxes, LeadingAxes
from reflowbench.networks._spikes import Spikes
from reflowbench.plugins.method import TimeDensity
from reflowbench.plugins.network import Examples, Optimiser

COSINES = 8
# Waves along each number, from 1 radian an sd up. They let the network tell near values apart.
WAVES, MOST_WAVES, FASTEST_WAVE = 8, 128, 12
FADING = 6
# Inputs saturate at this many sds, so that a far point is not thrown to infinity.
BOUND = 4.0


class Tabular(Network):
    """For tables and conditions: gated residual blocks, with a softmax for each category."""

    width: PositiveInt | None = None
    depth: PositiveInt = 3
    dropout: Annotated[float, Field(ge=0, lt=1)] | None = None
    axes: PositiveInt | None = None
    """The leading axes that the numbers' Gaussian fit keeps apart. None is all of them."""

    stackable: ClassVar[bool] = True
    default_optimiser: ClassVar[Optimiser] = "muon"
    default_time_density: ClassVar[TimeDensity] = "late"
    # It goes on learning detail long after the score is at its floor, where noise would choose.
    keeps_latest: ClassVar[bool] = True

    def settings(self, inputs: Inputs) -> dict[str, object]:
        own = {"width": self._width(inputs), "depth": self.depth, "dropout": self._dropout(inputs)}
        return own | ({"axes": self.axes} if self.axes else {})

    def learning_rate(self, inputs: Inputs) -> float:
        return 0.006 * min(128 / self._width(inputs), 1)

    def build(self, inputs: Inputs) -> nn.Module:
        return _Blocks(inputs, self._width(inputs), self.depth, self._dropout(inputs), self.axes)

    def fit(self, module: nn.Module, examples: Examples) -> None:
        assert isinstance(module, _Blocks)
        module.fit(examples)

    def _width(self, inputs: Inputs) -> int:
        return self.width or (64 if inputs.dim <= 4 and not inputs.conditions else 128)

    def _dropout(self, inputs: Inputs) -> float:
        # The more that conditions, labels and spikes single a row out, the sooner it is memorised.
        marks = inputs.conditions + len(inputs.categories) + len(inputs.spikes)
        rows = inputs.rows and math.ceil(inputs.rows / max(marks, 1))
        return dropout_for(rows) if self.dropout is None else self.dropout


class _Blocks(nn.Module):
    """It works on the coordinates in another order: first the numbers, then the categories."""

    order: Tensor
    back: Tensor
    frequencies: Tensor
    amplitude: Tensor

    def __init__(
        self, inputs: Inputs, width: int, depth: int, dropout: float, axes: int | None
    ) -> None:
        super().__init__()
        hot = [start + i for start, size in inputs.categories for i in range(size)]
        plain = sorted(set(range(inputs.dim)) - set(hot))
        self.sizes, self.dropout = [len(plain), len(hot)], dropout
        self.register_buffer("order", torch.tensor(plain + hot), persistent=False)
        self.register_buffer("back", self.order.argsort(), persistent=False)
        self.register_buffer("frequencies", math.pi * torch.arange(COSINES), persistent=False)
        self.numbers: AllAxes | LeadingAxes | None = None
        if axes and axes < len(plain):
            self.numbers = LeadingAxes(len(plain), axes, width)
        elif plain:
            self.numbers = AllAxes(len(plain), inputs.conditions, width)
        sizes = [size for _, size in inputs.categories]
        self.categories = Categories(sizes, width) if hot else None

        counts = [(plain.index(column), count) for column, count in inputs.spikes]
        self.spikes = Spikes(counts, len(hot), width, inputs.rows) if counts else None

        waved, shown = (self.numbers.waved, self.numbers.seen) if self.numbers else (0, 0)
        waves = min(WAVES, MOST_WAVES // max(waved, 1))
        numbers = torch.logspace(0, math.log10(FASTEST_WAVE), waves)
        self.waves = nn.Parameter(numbers[:, None].repeat(1, waved))
        amplitude = min((inputs.rows or AMPLE_ROWS) / AMPLE_ROWS, 1) ** 0.5
        self.register_buffer("amplitude", torch.tensor(amplitude))
        seen = shown + 2 * len(hot) + 2 * waves * waved + COSINES + 1 + inputs.conditions
        self.first = nn.Linear(seen, width)
        self.by_step = zeroed(nn.Linear(COSINES, width, bias=False)) if inputs.step else None
        self.ups = nn.ModuleList(nn.Linear(width, 2 * width) for _ in range(depth))
        self.downs = nn.ModuleList(nn.Linear(width, width, bias=False) for _ in range(depth))

    def fit(self, examples: Examples) -> None:
        if self.numbers:
            plain = self.order[: self.sizes[0]]
            self.numbers.fit(examples.of(plain))
        if self.categories:
            self.categories.fit(examples.of(self.order[self.sizes[0] :]))
        if self.spikes:
            self.spikes.fit(examples.of(self.order), self.sizes)

    def forward(
        self, x: Tensor, t: Tensor, step: Tensor | None = None, condition: Tensor | None = None
    ) -> Tensor:
        plain, hot = x.index_select(1, self.order).split(self.sizes, 1)
        seen = [(t * self.frequencies).cos(), (1.01 - t).log() / 2]
        heads, guess = [], hot
        if self.numbers:
            standard, finish = self.numbers(plain, t, step, condition)
            bounded = standard * (standard.square() + BOUND**2).rsqrt() * BOUND
            phases = ((bounded[:, : self.numbers.waved] * t)[:, None] * self.waves).flatten(1)
            amplitude = self.amplitude if step is None else self.amplitude * (-FADING * step).exp()
            seen += [bounded, torch.cat([phases.sin(), phases.cos()], 1) * (amplitude * t)]
            heads.append(finish)
        if self.categories:
            guess, finish = self.categories(hot, t, step)
            seen += [hot * (1 - t), guess]
            heads.append(finish)
        hidden = self.first(torch.cat(seen if condition is None else [*seen, condition], 1))
        if step is not None and self.by_step:
            hidden = hidden + self.by_step((step * (self.frequencies / 4 + 0.5)).sin())
        with autocast(x.device):
            for up, down in zip(self.ups, self.downs, strict=True):
                units, gates = up(layer_norm(hidden, hidden.shape[-1:])).chunk(2, 1)
                hidden = hidden + down(dropped(units * silu(gates), self.dropout * self.training))
        hidden = layer_norm(hidden, hidden.shape[-1:])
        parts = [finish(hidden) for finish in heads]
        if self.spikes:
            parts[0] = self.spikes(plain, t, step, parts[0], hidden, guess / HOT)
        return torch.cat(parts, 1).index_select(1, self.back)
