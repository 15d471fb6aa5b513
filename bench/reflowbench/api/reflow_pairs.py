"""`reflow_pairs`: where a user's own flow takes its sources, to reflow or distil it with."""

from typing import Any

import torch
from torch import Tensor

from reflowbench.api.velocity import (
    Adapter,
    Convention,
    OwnFlow,
    Predicts,
    Velocity,
    all_samplers,
    as_calls,
    as_condition,
    as_points,
    flattened,
    sampler_named,
)
from reflowbench.errors import InputError
from reflowbench.estimators.draw import Draw
from reflowbench.study.study import validated
from reflowbench.training.sampling import Fitter, Teacher

# The sampler is chosen on one point in 32, within these limits.
FEWEST_TRIED, MOST_TRIED = 8, 256


@torch.no_grad()
def reflow_pairs(
    velocity: Velocity,
    x0: Any,
    nfe: int = 32,
    solver: str | None = None,
    *,
    condition: Any = None,
    reverse_time: bool = False,
    predicts: Predicts = "velocity",
    batch: int | None = None,
) -> tuple[Tensor, Tensor]:
    """x0, (n, ...), and where the flow takes it in `nfe` calls, under a `condition` for each row.

    With no `solver`, the sampler that comes closest to the converged solve is used. The other
    arguments are those of `measure`.
    """
    x0, nfe = as_points(x0, "x0"), as_calls(nfe)
    convention = {"reverse_time": reverse_time, "predicts": predicts, "batch": batch}
    flow = OwnFlow(Adapter(velocity, x0, validated(Convention, convention)))
    start = Draw(flattened(x0), as_condition(condition, len(x0), "x0"))
    if solver is None:
        # Evenly through the rows, which may be sorted by their condition.
        tried = start[:: max(len(x0) // min(max(len(x0) // 32, FEWEST_TRIED), MOST_TRIED), 1)]
        x1 = Teacher(flow, all_samplers(), lambda: tried)(start.points, start.condition, None, nfe)[
            0
        ]
    else:
        if nfe < (sampler := sampler_named(solver)).fewest_calls:
            raise InputError(f"{solver} needs an NFE of {sampler.fewest_calls} or more, not {nfe}.")
        chosen = Fitter(flow, start[:: max(len(x0) // MOST_TRIED, 1)]).fit(sampler, nfe)
        x1 = flow.sample(start, chosen)[0].points
    if not x1.isfinite().all():
        raise InputError(f"The flow diverges at NFE {nfe}. Take more steps.")
    return x0, x1.reshape(x0.shape).to(x0)
