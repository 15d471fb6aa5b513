import math
from itertools import pairwise
from typing import Annotated, ClassVar

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import layer_norm, normalize, silu

from reflowbench import Inputs, Network
from reflowbench.networks._gaussian_fit import GaussianFit
from reflowbench.networks._layers import AMPLE_ROWS, FAR, dropout_for, dropped, zeroed
from reflowbench.plugins.network import Examples

BANDS = 12
COSINES = 7
# Waves across the leading axes, in radians an sd. Without them, near modes merge into a ring.
WAVES, WAVE_AXES, WAVE_NUMBERS = 24, (2, 2, 8, 32), (2, 9)
FADING = 6
# Inputs saturate at this many sds: an MLP extrapolates, and could throw a far point to infinity.
BOUND = 4.0


class Preconditioned(Network):
    """The flow of a Gaussian fit, corrected by a residual MLP that also gates bands of its axes."""

    width: PositiveInt | None = None
    depth: PositiveInt = 3
    dropout: Annotated[float, Field(ge=0, lt=1)] | None = None

    stackable: ClassVar[bool] = True

    def settings(self, inputs: Inputs) -> dict[str, object]:
        return {"width": self._width(inputs), "depth": self.depth, "dropout": self._dropout(inputs)}

    def learning_rate(self, inputs: Inputs) -> float:
        return 0.008 * min(64 / self._width(inputs), 1)

    def build(self, inputs: Inputs) -> nn.Module:
        return _GatedResidual(inputs, self._width(inputs), self.depth - 1, self._dropout(inputs))

    def fit(self, module: nn.Module, examples: Examples) -> None:
        assert isinstance(module, _GatedResidual)
        module.gaussian.fit(examples)
        # Wide axes are where the structure is; standardised, they would drown among the narrow.
        module.emphasis.copy_((module.gaussian.reach / module.gaussian.reach.max()).sqrt())

    def _width(self, inputs: Inputs) -> int:
        return self.width or (64 if inputs.dim <= 16 else 128)

    def _dropout(self, inputs: Inputs) -> float:
        return dropout_for(inputs.rows) if self.dropout is None else self.dropout


class _GatedResidual(nn.Module):
    """Natural data are scale mixtures: a flat patch is small on all of its fine axes at once.

    So the MLP sees the size of each band of axes, and returns a gain for it.
    """

    emphasis: Tensor
    bands: Tensor
    band_means: Tensor
    frequencies: Tensor
    amplitude: Tensor

    def __init__(self, inputs: Inputs, width: int, blocks: int, dropout: float) -> None:
        super().__init__()
        dim, self.dropout = inputs.dim, dropout
        edges = sorted({0, *(round(dim ** (i / BANDS)) for i in range(BANDS + 1))})
        axis = torch.arange(dim)
        bands = torch.stack([(axis >= a) & (axis < b) for a, b in pairwise(edges)]).float()
        self.register_buffer("bands", bands, persistent=False)
        self.register_buffer("band_means", bands.T / bands.sum(1), persistent=False)
        self.register_buffer("frequencies", math.pi * torch.arange(COSINES), persistent=False)
        self.register_buffer("emphasis", torch.ones(dim))
        self.gaussian = GaussianFit(dim)

        spans = torch.tensor(WAVE_AXES).repeat(WAVES // len(WAVE_AXES))
        directions = normalize(torch.randn(dim, WAVES) * (axis[:, None] < spans), dim=0)
        self.waves = nn.Parameter(directions * torch.linspace(*WAVE_NUMBERS, WAVES))
        # Few rows cannot support fine detail.
        amplitude = min((inputs.rows or AMPLE_ROWS) / AMPLE_ROWS, 1) ** 0.5
        self.register_buffer("amplitude", torch.tensor(amplitude))

        self.first = nn.Linear(dim + len(bands) + COSINES + 1 + inputs.conditions, width)
        self.by_waves = nn.Linear(2 * WAVES, width, bias=False)
        self.ups = nn.ModuleList(nn.Linear(width, width) for _ in range(blocks))
        self.downs = nn.ModuleList(nn.Linear(width, width, bias=False) for _ in range(blocks))
        # Zeros: training starts from the Gaussian flow, and a student from its teacher's.
        self.shift = zeroed(nn.Linear(width, dim, bias=False))
        self.gate = zeroed(nn.Linear(width, len(bands), bias=False))
        self.gain = zeroed(nn.Linear(COSINES + 1, dim, bias=False))
        self.by_step = zeroed(nn.Linear(COSINES, width, bias=False)) if inputs.step else None
        self.gain_by_step = zeroed(nn.Linear(COSINES, dim, bias=False)) if inputs.step else None

    def forward(
        self, x: Tensor, t: Tensor, step: Tensor | None = None, condition: Tensor | None = None
    ) -> Tensor:
        standard, velocity, scale = self.gaussian(x, t, step)
        squares = standard.square()
        time = torch.cat([(t * self.frequencies).cos(), (1.01 - t).log() / 2], 1)
        features = [
            standard * (squares + BOUND**2).rsqrt() * (BOUND * self.emphasis),
            (squares @ self.band_means + 0.05).log() / 2,
            time,
        ]
        hidden = self.first(torch.cat(features if condition is None else [*features, condition], 1))
        # Detail sharpens towards the target. It fades with the step, whose target it would shake.
        phases = features[0] @ self.waves * (0.4 + 0.6 * t)
        amplitude = self.amplitude if step is None else self.amplitude * (-FADING * step).exp()
        hidden = hidden + self.by_waves(torch.cat([phases.sin(), phases.cos()], 1) * amplitude)
        gain = self.gain(time)
        if step is not None and self.by_step and self.gain_by_step:
            # Slow waves: MeanFlow's target holds the network's own derivative in time.
            length = (step * (self.frequencies / 4 + 0.5)).sin()
            hidden, gain = hidden + self.by_step(length), gain + self.gain_by_step(length)
        for up, down in zip(self.ups, self.downs, strict=True):
            units = silu(up(layer_norm(hidden, hidden.shape[-1:])))
            hidden = hidden + down(dropped(units, self.dropout * self.training))
        hidden = layer_norm(hidden, hidden.shape[-1:])
        gain = torch.addmm(gain, self.gate(hidden), self.bands)
        correction = torch.addcmul(self.shift(hidden), gain, standard.clamp(-FAR, FAR))
        return torch.addcmul(velocity, correction, scale) @ self.gaussian.inverse
