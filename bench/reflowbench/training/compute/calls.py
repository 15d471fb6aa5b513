"""The price of a network's calls, from two small ones: a large network is slow on a CPU."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor

from reflowbench.training.compute.meter import Meter
from reflowbench.training.stage import Stage

FEW, MORE = 2, 4


@dataclass
class PricedModel:
    """Stands in for a network: it adds up what each call would cost, and returns its input."""

    per_call: float
    per_point: float
    spent: float = 0.0

    @classmethod
    def of(cls, stage: Stage) -> "PricedModel":
        few, more = (Meter.of(trial_call(stage, n)).counted for n in (FEW, MORE))
        per_point = (more - few) / (MORE - FEW)
        return cls(few - FEW * per_point, per_point)

    def seconds(self, points: float) -> float:
        return self.per_call + points * self.per_point

    def __call__(self, x: Tensor, *times: Any, **named: Any) -> Tensor:
        self.spent += self.seconds(len(x))
        return x


def trial_call(stage: Stage, points: int) -> Callable[[], Tensor]:
    model, inputs = stage.model().eval().requires_grad_(False), stage.inputs
    condition = torch.zeros(points, inputs.conditions) if inputs.conditions else None
    return partial(model, torch.zeros(points, inputs.dim), 0.5, condition=condition)
