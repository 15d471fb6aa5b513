"""Format 2's `preconditioned` network and few-step samplers, for sampling. Never improve them."""

import math
from itertools import pairwise
from typing import NoReturn

import torch
from torch import Tensor, nn
from torch.nn.functional import layer_norm, linear, silu

from reflowbench.plugins.method import Context, Method, Model, Pairs

BANDS, COSINES, FADING, BOUND, FAR = 12, 7, 6, 4.0, 8.0
FITTED = ("axes", "inverse", "means", "moments", "reach", "emphasis", "amplitude")


class Preconditioned(nn.Module):
    axes: Tensor
    inverse: Tensor
    means: Tensor
    moments: Tensor
    reach: Tensor
    emphasis: Tensor
    amplitude: Tensor
    bands: Tensor

    def __init__(self, stored: dict[str, Tensor]) -> None:
        super().__init__()
        named = {k.removeprefix("gaussian.").replace(".", "_"): x for k, x in stored.items()}
        for name in FITTED:
            self.register_buffer(name, named.pop(name))
        self.weights = nn.ParameterDict(named)
        dim = len(self.reach)
        edges = sorted({0, *(round(dim ** (i / BANDS)) for i in range(BANDS + 1))})
        axis = torch.arange(dim)
        bands = torch.stack([(axis >= a) & (axis < b) for a, b in pairwise(edges)]).float()
        self.register_buffer("bands", bands)

    def forward(
        self, x: Tensor, t: Tensor, step: Tensor | None = None, condition: Tensor | None = None
    ) -> Tensor:
        standard, velocity, scale = self._gaussian(x, t, step)
        squares, frequencies = standard.square(), math.pi * torch.arange(COSINES, device=t.device)
        time = torch.cat([(t * frequencies).cos(), (1.01 - t).log() / 2], 1)
        bounded = standard * (squares + BOUND**2).rsqrt() * (BOUND * self.emphasis)
        sizes = (squares @ (self.bands.T / self.bands.sum(1)) + 0.05).log() / 2
        given = [bounded, sizes, time, *([] if condition is None else [condition])]
        phases = bounded @ self.weights["waves"] * (0.4 + 0.6 * t)
        amplitude = self.amplitude if step is None else self.amplitude * (-FADING * step).exp()
        waves = torch.cat([phases.sin(), phases.cos()], 1) * amplitude
        hidden = self._layer("first", torch.cat(given, 1)) + self._layer("by_waves", waves)
        gain = self._layer("gain", time)
        if step is not None:
            length = (step * (frequencies / 4 + 0.5)).sin()
            hidden = hidden + self._layer("by_step", length)
            gain = gain + self._layer("gain_by_step", length)
        for i in range(sum(name.startswith("downs_") for name in self.weights)):
            units = silu(self._layer(f"ups_{i}", layer_norm(hidden, hidden.shape[-1:])))
            hidden = hidden + self._layer(f"downs_{i}", units)
        hidden = layer_norm(hidden, hidden.shape[-1:])
        gain = torch.addmm(gain, self._layer("gate", hidden), self.bands)
        correction = torch.addcmul(self._layer("shift", hidden), gain, standard.clamp(-FAR, FAR))
        return torch.addcmul(velocity, correction, scale) @ self.inverse

    def _layer(self, name: str, x: Tensor) -> Tensor:
        return linear(x, self.weights[f"{name}_weight"], self.weights.get(f"{name}_bias"))

    def _gaussian(self, x: Tensor, t: Tensor, step: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
        def variance(t: Tensor) -> Tensor:
            return torch.cat([(1 - t) * (1 - t), 2 * (1 - t) * t, t * t], 1) @ self.moments

        inverse_sd, middle = variance(t).rsqrt(), t if step is None else t + step / 2
        gain = torch.cat([middle - 1, 1 - 2 * middle, middle], 1) @ self.moments
        if step is None:
            gain = gain * inverse_sd
        else:
            gain = 2 * gain / (variance(t + step).sqrt() + 1 / inverse_sd)
        centred = torch.addmm(torch.cat([1 - t, t], 1) @ self.means, x, self.axes, beta=-1)
        standard = centred * inverse_sd
        velocity = torch.addcmul(self.means[1] - self.means[0], gain, standard)
        return standard, velocity, self.reach * inverse_sd


class _FewSteps(Method):
    """A loss and a sampler of its own say that the model is not a velocity."""

    def loss(self, model: Model, pairs: Pairs, ctx: Context) -> NoReturn:
        raise NotImplementedError(f"{self.name} of format 2 can only be sampled.")


class Distil(_FewSteps):
    def generate(self, model: Model, x0: Tensor, nfe: int) -> Tensor:
        return x0 + model(x0, 0.0)


class MeanFlow(_FewSteps):
    def generate(self, model: Model, x0: Tensor, nfe: int) -> Tensor:
        return _even_steps(model, x0, nfe)


class Shortcut(_FewSteps):
    def generate(self, model: Model, x0: Tensor, nfe: int) -> Tensor:
        return _even_steps(model, x0, min(2 ** (nfe.bit_length() - 1), 16))


def _even_steps(model: Model, x: Tensor, steps: int) -> Tensor:
    for start, end in pairwise(i / steps for i in range(steps + 1)):
        x = x + (end - start) * model(x, start, step=1 / steps)
    return x


SAMPLERS = {method.name: method for method in (Distil(), MeanFlow(), Shortcut())}
