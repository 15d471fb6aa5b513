"""Adaptive dopri5, with its field calls counted."""

import torch
from torch import Tensor
from torchdiffeq import odeint

from reflowbench.errors import ConvergenceError
from reflowbench.plugins.dataset import Field


def dopri5(field: Field, z0: Tensor, tolerance: float) -> tuple[Tensor, int]:
    """Z1 and the NFE that the hardest point needed."""
    calls = 0

    def counted(t: Tensor, z: Tensor) -> Tensor:
        nonlocal calls
        calls += 1
        return field(z, min(float(t), 1.0))

    times = torch.tensor([0.0, 1.0], dtype=torch.float64, device=z0.device)
    options = {
        # Under the default RMS norm, easy points hide a hard one.
        "norm": lambda error: error.abs().max(),
        # Without both of these the solver steps past t = 1.
        "step_t": times[1:],
        "first_step": 0.25,
        "max_num_steps": 2000,
    }
    try:
        path = odeint(
            counted, z0, times, rtol=tolerance, atol=tolerance, method="dopri5", options=options
        )
    except AssertionError as error:
        raise ConvergenceError(f"dopri5 gave up on this flow: {error}") from error
    return path[-1], calls
