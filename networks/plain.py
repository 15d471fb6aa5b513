from itertools import pairwise
from typing import ClassVar

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from reflowbench import Inputs, Network


class Plain(Network):
    """The papers' MLP of (x, t), with `depth` hidden layers of SELU units."""

    width: PositiveInt | None = None
    depth: PositiveInt = 3

    stackable: ClassVar[bool] = True

    def settings(self, inputs: Inputs) -> dict[str, object]:
        return {"width": self._width(inputs), "depth": self.depth}

    def learning_rate(self, inputs: Inputs) -> float:
        return 0.02 * min(64 / self._width(inputs), 1) ** 1.5

    def build(self, inputs: Inputs) -> nn.Module:
        return _SeluMLP(inputs, [self._width(inputs)] * self.depth)

    def _width(self, inputs: Inputs) -> int:
        return self.width or (64 if inputs.dim <= 16 else 128)


class _SeluMLP(nn.Module):
    def __init__(self, inputs: Inputs, hidden: list[int]) -> None:
        super().__init__()
        sizes = [inputs.dim + 1 + inputs.conditions, *hidden, inputs.dim]
        self.layers = nn.ModuleList(nn.Linear(*pair) for pair in pairwise(sizes))
        self.by_step = nn.Parameter(torch.zeros(hidden[0])) if inputs.step else None

    def forward(
        self, x: Tensor, t: Tensor, step: Tensor | None = None, condition: Tensor | None = None
    ) -> Tensor:
        first, *rest = self.layers
        hidden = first(torch.cat([x, t] if condition is None else [x, t, condition], 1))
        if step is not None and self.by_step is not None:
            hidden = torch.addcmul(hidden, step, self.by_step)
        for layer in rest:
            hidden = layer(nn.functional.selu(hidden))
        return hidden
