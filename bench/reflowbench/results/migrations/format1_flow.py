"""The flows of a format 1 folder: that format's default network, and its names for weights."""

import math
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn

TIME_FEATURES, BOUND = 6, 4.0


def tensors(data: bytes, group: str) -> dict[str, Tensor]:
    stored = safetensors.torch.load(data).items()
    return {path.partition("/")[2]: x for path, x in stored if path.startswith(f"{group}/")}


class BuiltIn(nn.Module):
    """`plain` if the weights came with no frame, and otherwise `preconditioned`."""

    def __init__(self, data: bytes) -> None:
        super().__init__()
        self.weights = nn.ParameterDict(tensors(data, "weights"))
        self.frame = nn.ParameterDict(tensors(data, "frame"))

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
        return (means[1] - means[0] + slope * standard + learned * frame["scale"]) @ frame[
            "inverse"
        ]

    def _mlp(self, x: Tensor, unit: Any) -> Tensor:
        for i in range(sum(name.startswith("weight") for name in self.weights)):
            x = (unit(x) if i else x) @ self.weights[f"weight{i}"].T + self.weights[f"bias{i}"].T
        return x
