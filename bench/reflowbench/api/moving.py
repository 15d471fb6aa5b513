"""Cells on their way along a stored flow's time course, for `sample`."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor

from reflowbench.api.choosing import say
from reflowbench.api.load import ONLY_FORWARD
from reflowbench.dataio.read import unused_name
from reflowbench.dataio.table import as_text
from reflowbench.errors import InputError
from reflowbench.estimators.draw import Draw
from reflowbench.training.flow import Chosen
from reflowbench.training.way import Way

STOPS_A_LEG = 8


@dataclass(frozen=True)
class Journey:
    """`starts` has each cell's own time, or NaN, and `stops` the times at which all are wanted."""

    way: Way
    starts: NDArray[np.float64]
    stops: Sequence[float]

    @classmethod
    def of(
        cls, way: Way, count: int, carried: pd.DataFrame | None, time: Any, paths: bool
    ) -> "Journey":
        timeline = way.timeline
        end = timeline.times[-1] if time is None else timeline.time_of(time)
        starts = np.full(count, timeline.times[0])
        if carried is not None and timeline.name in carried:
            each, labels = pd.factorize(as_text(carried[timeline.name]))
            starts = np.array([timeline.find(label) for label in labels])[each]
            if (lost := np.isnan(starts)).all():
                timeline.time_of(labels[0])
            elif lost.any():
                say(f"{lost.sum():,} rows are left empty: their {timeline.name} is off the course.")
        elif carried is not None:
            say(f"The rows have no {timeline.name}, so they start at {timeline.labels[0]}.")
        legs = (np.linspace(*leg, STOPS_A_LEG + 1) for leg in pairwise(timeline.times))
        first, last = sorted([float(np.nanmin(starts)), end])
        inner = [float(t) for t in np.unique(np.concatenate([*legs])) if first < t < last]
        return cls(way, starts, sorted({first, *inner, last}) if paths else [end])

    def stranded(self, method: str) -> NDArray[np.bool_]:
        """The cells with no time, and those that a flow with no velocity cannot take everywhere."""
        why = ONLY_FORWARD.format(method)
        able = [
            start
            for start in _distinct(self.starts)
            if all(self.way.leads(start, stop) for stop in self.stops)
        ]
        stranded = ~np.isin(self.starts, able)
        if stranded.all():
            raise InputError(why)
        if count := stranded.sum() - np.isnan(self.starts).sum():
            say(f"{count:,} of {len(stranded):,} rows are left empty: {why}")
        return stranded

    def positions(self, cells: Draw, rows: slice, nfe: int, chosen: Chosen | None) -> list[Tensor]:
        """Those of these rows at each stop. A stranded cell stays where it is."""
        found = [cells.points.clone() for _ in self.stops]
        for start in _distinct(self.starts[rows]):
            own = torch.from_numpy(self.starts[rows] == start)
            for points, stop in zip(found, self.stops, strict=True):
                if self.way.leads(start, stop):
                    points[own] = self.way.move(cells[own], start, stop, nfe, chosen)
        return found

    def stamped(self, carried: pd.DataFrame | None, paths: bool) -> pd.DataFrame | None:
        """A row's time column says where it is now, and another where it came from."""
        name = self.way.timeline.name
        if carried is not None and name in carried:
            carried = carried.rename(columns={name: unused_name(f"from_{name}", carried.columns)})
        if paths:
            return carried
        table = pd.DataFrame(index=pd.RangeIndex(len(self.starts))) if carried is None else carried
        return table.assign(**{name: self.stops[0]})


def _distinct(times: NDArray[np.float64]) -> list[float]:
    return np.unique(times[~np.isnan(times)]).tolist()
