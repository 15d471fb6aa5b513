"""Moving cells along a time course: over whole legs, parts of one, and backwards."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from scipy.interpolate import PchipInterpolator
from torch import Tensor

from reflowbench.dataio.timeline import Timeline
from reflowbench.estimators.draw import Draw
from reflowbench.plugins.course import Course
from reflowbench.training.flow import Chosen, Flow
from reflowbench.training.sampling import Fitter

FITTED_POINTS = 256


@dataclass(frozen=True)
class Way:
    """A flow in the course's own time. Cells are points with their classes, if they have any."""

    flow: Flow
    timeline: Timeline
    centres: Tensor | None = None
    """For a method that curves: the mean of each time and class, (times, classes, d)."""

    @classmethod
    def of(cls, flow: Flow, course: Course) -> Self:
        curves = flow.method and flow.method.curves
        return cls(flow, course.timeline, course.centres if curves else None)

    def leads(self, start: float, end: float) -> bool:
        """A flow with no velocity is a map from each measured time to the next, and no more."""
        return self.flow.has_velocity or all(a == 0 for _, a, _ in self.timeline.route(start, end))

    def move(
        self, cells: Draw, start: float, end: float, nfe: int, chosen: Chosen | None = None
    ) -> Tensor:
        """Where the cells are at `end`, in at most `nfe` calls a leg."""
        flow, classes, chosen = self.flow, classes_of(cells), chosen or self.flow.chosen(nfe)
        x = cells.points - self._bend(cells, start)
        for leg, a, b in self.timeline.route(start, end):
            here = Draw(x, self.timeline.leg_class(leg, classes))
            if (a, b) == (0, 1):
                x = flow.sample(here, chosen)[0].points
            elif not flow.has_velocity:
                assert a == 0, "ask `leads` first"
                x = x.lerp(flow.sample(here, chosen)[0].points, b)
            elif b < a:
                # Samplers were chosen, and steps were learned, for the way forward alone.
                solver, calls = ("midpoint", nfe // 2 * 2) if nfe > 1 else ("euler", 1)
                x = Flow(_stretch(flow, a, b).model).generate(x, here.condition, solver, calls)[0]
            else:
                part = _stretch(flow, a, b)
                refitted = Fitter(part, here[:FITTED_POINTS]).fit(chosen.sampler, chosen.nfe)
                x = part.sample(here, refitted)[0].points
        return x + self._bend(cells, end)

    def velocity(self, cells: Draw, t: float | Tensor, step: float | Tensor | None) -> Tensor:
        """Per unit of the course's time. At a measured time, it is that of the leg that starts."""
        x, times = cells.points, torch.tensor(self.timeline.times, dtype=torch.float64)
        t = torch.as_tensor(t, dtype=torch.float64).cpu().reshape(-1).expand(len(x)).contiguous()
        leg = torch.searchsorted(times[1:-1], t, right=True)
        length = times.diff()[leg]
        given = self.timeline.leg_class(leg.to(x.device), classes_of(cells))
        step = None if step is None else torch.as_tensor(step).cpu().reshape(-1) / length
        own = self.flow.model(x - self._bend(cells, t), (t - times[leg]) / length, step, given)
        return own / length[:, None].to(x) + self._bend(cells, t, rate=True)

    def _bend(self, cells: Draw, t: float | Tensor, rate: bool = False) -> Tensor | float:
        if self.centres is None:
            return 0.0
        times, each = (
            torch.as_tensor(t, dtype=torch.float64).reshape(-1).unique(return_inverse=True)
        )
        bends = bend(self.timeline, self.centres, times, rate).to(cells.points)
        return bends[each.to(bends.device), classes_of(cells)]


def bend(timeline: Timeline, centres: Tensor, t: Tensor, rate: bool = False) -> Tensor:
    """A smooth curve through the centres less straight lines between them, (len(t), classes, d).

    Each coordinate of the curve stays between its neighbouring centres, however uneven the times.
    """
    times, means, at = np.array(timeline.times), centres.double().numpy(), t.double().numpy()
    leg = np.searchsorted(times[1:-1], at, side="right")
    slope = (np.diff(means, axis=0) / np.diff(times)[:, None, None])[leg]
    straight = slope if rate else means[leg] + slope * (at - times[leg])[:, None, None]
    return torch.from_numpy(PchipInterpolator(times, means)(at, int(rate)) - straight).float()


def classes_of(cells: Draw) -> Tensor:
    """Cells with no class are all of one."""
    if cells.condition is None:
        return cells.points.new_zeros(len(cells), dtype=torch.long)
    return cells.condition


def _stretch(flow: Flow, start: float, end: float) -> Flow:
    """That part of a leg as a flow from 0 to 1, which any sampler can follow."""
    span = end - start

    def model(x: Tensor, t: Any, step: Any = None, **named: Any) -> Tensor:
        length = None if step is None else span * step
        return span * flow.model(x, start + span * t, length, **named)

    return Flow(model, flow.method)
