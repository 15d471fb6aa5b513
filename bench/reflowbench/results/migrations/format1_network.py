"""The two built-in networks of format 1, for sampling. Never improve them."""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn

TIME_FEATURES, BOUND = 6, 4.0


class BuiltIn(nn.Module):
    """`plain` if the weights came with no frame, and otherwise `preconditioned`."""

    def __init__(self, weights: dict[str, Tensor], frame: dict[str, Tensor]) -> None:
        super().__init__()
        self.weights, self.frame = nn.ParameterDict(weights), nn.ParameterDict(frame)

    def forward(self, x: Tensor, t: Tensor) -> Tensor:
        frame, s = self.frame, 1 - t
        if not frame:
            return self._mlp(torch.cat([x, t], 1), nn.functional.selu)
        means, moments = frame["means"].T, frame["moments"].T
        inverse_sd = (torch.cat([s * s, 2 * s * t, t * t], 1) @ moments).rsqrt()
        standard = (x @ frame["axes"].T - torch.cat([s, t], 1) @ means) * inverse_sd
        slope = torch.cat([-s, s - t, t], 1) @ moments * inverse_sd
        time = torch.cos(math.pi * t * torch.arange(TIME_FEATURES, device=t.device))
        bounded = standard * (standard.square() + BOUND**2).rsqrt() * BOUND * frame["emphasis"].T
        learned = self._mlp(torch.cat([bounded, time], 1), nn.functional.silu)
        learned = learned + time @ self.weights["gain"].T * standard
        velocity = means[1] - means[0] + slope * standard + learned * frame["scale"]
        return velocity @ frame["inverse"]

    def _mlp(self, x: Tensor, unit: Callable[[Tensor], Tensor]) -> Tensor:
        for i in range(sum(name.startswith("weight") for name in self.weights)):
            x = (unit(x) if i else x) @ self.weights[f"weight{i}"].T + self.weights[f"bias{i}"].T
        return x
