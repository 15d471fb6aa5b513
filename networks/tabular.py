import math
from dataclasses import replace
from functools import partial
from typing import Annotated, ClassVar

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import layer_norm, silu

from reflowbench import Inputs, Network
from reflowbench.core.precision import autocast
from reflowbench.core.randomness import draw_rows
from reflowbench.dataio.transforms import HOT
from reflowbench.estimators.robust import tamed
from reflowbench.networks._categories import Categories
from reflowbench.networks._gaussian_fit import GaussianFit, stretching
from reflowbench.networks._layers import AMPLE_ROWS, Head, dropout_for, dropped, zeroed
from reflowbench.networks._spikes import DRAWS, FEWEST_PARTS, MOST_PARTS, Spikes
from reflowbench.plugins.method import TimeDensity
from reflowbench.plugins.network import Examples, Optimiser

COSINES = 8
# Waves along each number, from 1 radian an sd up. They let the network tell near values apart.
WAVES, MOST_WAVES, FASTEST_WAVE = 8, 128, 12
FADING = 6
# Inputs saturate at this many sds, so that a far point is not thrown to infinity.
BOUND = 4.0
# One-hot conditions add up to a constant, so their regression needs a ridge.
RIDGE = 1e-3


class Tabular(Network):
    """For tables and conditions: gated residual blocks, with a softmax for each category."""

    width: PositiveInt | None = None
    depth: PositiveInt = 3
    dropout: Annotated[float, Field(ge=0, lt=1)] | None = None

    stackable: ClassVar[bool] = True
    default_optimiser: ClassVar[Optimiser] = "muon"
    default_time_density: ClassVar[TimeDensity] = "late"
    # It goes on learning detail long after the score is at its floor, where noise would choose.
    keeps_latest: ClassVar[bool] = True

    def settings(self, inputs: Inputs) -> dict[str, object]:
        return {"width": self._width(inputs), "depth": self.depth, "dropout": self._dropout(inputs)}

    def learning_rate(self, inputs: Inputs) -> float:
        return 0.006 * min(128 / self._width(inputs), 1)

    def build(self, inputs: Inputs) -> nn.Module:
        return _Blocks(inputs, self._width(inputs), self.depth, self._dropout(inputs))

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

    def __init__(self, inputs: Inputs, width: int, depth: int, dropout: float) -> None:
        super().__init__()
        hot = [start + i for start, size in inputs.categories for i in range(size)]
        plain = sorted(set(range(inputs.dim)) - set(hot))
        self.sizes, self.dropout = [len(plain), len(hot)], dropout
        self.register_buffer("order", torch.tensor(plain + hot), persistent=False)
        self.register_buffer("back", self.order.argsort(), persistent=False)
        self.register_buffer("frequencies", math.pi * torch.arange(COSINES), persistent=False)
        self.numbers = _Numbers(len(plain), inputs.conditions, width) if plain else None
        sizes = [size for _, size in inputs.categories]
        self.categories = Categories(sizes, width) if hot else None

        counts = [(plain.index(column), count) for column, count in inputs.spikes]
        has_room = 0 < len(counts) <= MOST_PARTS // FEWEST_PARTS
        self.spikes = Spikes(counts, len(hot), width) if has_room else None
        self.rows = inputs.rows or DRAWS

        waves = min(WAVES, MOST_WAVES // max(len(plain), 1))
        numbers = torch.logspace(0, math.log10(FASTEST_WAVE), waves)
        self.waves = nn.Parameter(numbers[:, None].repeat(1, len(plain)))
        amplitude = min((inputs.rows or AMPLE_ROWS) / AMPLE_ROWS, 1) ** 0.5
        self.register_buffer("amplitude", torch.tensor(amplitude))
        seen = 2 * inputs.dim + 2 * waves * len(plain) + COSINES + 1 + inputs.conditions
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
            numbers, hot = examples.of(self.order).target(DRAWS, examples.rng).split(self.sizes, 1)
            self.spikes.fit(numbers, hot, self.rows, examples.path_noise)

    def forward(
        self, x: Tensor, t: Tensor, step: Tensor | None = None, condition: Tensor | None = None
    ) -> Tensor:
        plain, hot = x.index_select(1, self.order).split(self.sizes, 1)
        seen = [(t * self.frequencies).cos(), (1.01 - t).log() / 2]
        heads, guess = [], hot
        if self.numbers:
            standard, finish = self.numbers(plain, t, step, condition)
            bounded = standard * (standard.square() + BOUND**2).rsqrt() * BOUND
            phases = ((bounded[:, : self.sizes[0]] * t)[:, None] * self.waves).flatten(1)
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


class _Numbers(nn.Module):
    """The flow of a Gaussian fit whose mean is linear in the condition.

    The network sees and corrects it twice: by column, where spikes lie, and along the fit's axes.
    """

    means: Tensor
    moments: Tensor
    slopes: Tensor

    def __init__(self, dim: int, conditions: int, width: int) -> None:
        super().__init__()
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
            columns, axes = (shift + gain * standard.clamp(-2 * BOUND, 2 * BOUND)).chunk(2, 1)
            along_axes = (velocity + axis_scale * axes) @ self.gaussian.inverse
            return foreseen + along_axes + column_scale * columns

        return standard, finish
