"""What the built-in networks share."""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn

# From this many training rows on, there is no dropout by default.
AMPLE_ROWS = 8192
# Gains act on this many sds at most, or one stray row would rule their gradient.
FAR = 8.0

Head = Callable[[Tensor], Tensor]
"""From the last hidden layer to the velocity of some coordinates."""


def zeroed(layer: nn.Module) -> nn.Module:
    for weight in layer.parameters():
        nn.init.zeros_(weight)
    return layer


def dropout_for(rows: int | None) -> float:
    """Few rows are soon memorised."""
    halvings = math.log2(AMPLE_ROWS / (rows or AMPLE_ROWS))
    return round(min(max(0.035 * halvings, 0), 0.3), 2)


def dropped(units: Tensor, share: float) -> Tensor:
    """Dropout from uniform numbers, which a CPU draws faster than torch's Bernoulli ones."""
    return units * ((torch.rand_like(units) > share) / (1 - share)).to(units) if share else units
