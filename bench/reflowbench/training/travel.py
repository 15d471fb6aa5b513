"""Moving points along a time course: over whole legs, parts of one, and backwards."""

from typing import Any

import torch
from torch import Tensor

from reflowbench.dataio.timeline import Timeline
from reflowbench.estimators.draw import Draw
from reflowbench.training.flow import Chosen, Flow
from reflowbench.training.sampling import Fitter

FITTED_POINTS = 256


def classes_of(cells: Draw) -> Tensor:
    """Cells with no class are all of one."""
    if cells.condition is None:
        return cells.points.new_zeros(len(cells), dtype=torch.long)
    return cells.condition


def can_travel(flow: Flow, timeline: Timeline, start: float, end: float) -> bool:
    """A flow with no velocity is a map from each measured time to the next, and no more."""
    return flow.has_velocity or all(a == 0 for _, a, _ in timeline.route(start, end))


def travel(
    flow: Flow,
    timeline: Timeline,
    cells: Draw,
    start: float,
    end: float,
    nfe: int,
    chosen: Chosen | None = None,
) -> Tensor:
    """Where cells of these classes are at `end`, in at most `nfe` calls a leg."""
    x, classes, chosen = cells.points, classes_of(cells), chosen or flow.chosen(nfe)
    for leg, a, b in timeline.route(start, end):
        here = Draw(x, timeline.leg_class(leg, classes))
        if (a, b) == (0, 1):
            x = flow.sample(here, chosen)[0].points
        elif not flow.has_velocity:
            assert a == 0, "ask can_travel first"
            x = x.lerp(flow.sample(here, chosen)[0].points, b)
        elif b < a:
            # Samplers were chosen, and steps were learned, for the way forward alone.
            solver, calls = ("midpoint", nfe // 2 * 2) if nfe > 1 else ("euler", 1)
            x = Flow(_stretch(flow, a, b).model).generate(x, here.condition, solver, calls)[0]
        else:
            part = _stretch(flow, a, b)
            refitted = Fitter(part, here[:FITTED_POINTS]).fit(chosen.sampler, chosen.nfe)
            x = part.sample(here, refitted)[0].points
    return x


def _stretch(flow: Flow, start: float, end: float) -> Flow:
    """That part of a leg as a flow from 0 to 1, which any sampler can follow."""
    span = end - start

    def model(x: Tensor, t: Any, step: Any = None, **named: Any) -> Tensor:
        return span * flow.model(
            x, start + span * t, None if step is None else span * step, **named
        )

    return Flow(model, flow.method)
