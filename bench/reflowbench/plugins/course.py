"""A time course: rows at three or more times, which the harness trains on as legs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import torch
from torch import Tensor

from reflowbench.dataio.timeline import FEWEST_TIMES, Timeline
from reflowbench.errors import InputError
from reflowbench.plugins.dataset import PARTS, Dataset, FiniteDataset, Split


@dataclass(frozen=True)
class Course:
    timeline: Timeline
    rows: tuple[tuple[Split, ...], ...]
    """For each time, those of each class, or all of them as one."""

    @classmethod
    def of(cls, points: Mapping[float, Tensor], heldout: float = 0.2) -> Self:
        """From the points (n, d) of each time, which are split at random."""
        times = sorted(points)
        shapes = {tuple(x.shape[1:]) for x in points.values()}
        if len(times) < FEWEST_TIMES or len(shapes) > 1 or len(min(shapes)) != 1:
            raise InputError(
                f"A course needs points (n, d) of one d at {FEWEST_TIMES} or more times."
            )
        timeline = Timeline("time", tuple(f"{t:g}" for t in times), tuple(map(float, times)))
        return cls(timeline, tuple((Split.at_random(points[t], heldout),) for t in times))

    def legs(self) -> tuple[Split, Split]:
        """The rows that start a leg and those that end one, with the leg as their class."""
        return _joined(self.rows[:-1]), _joined(self.rows[1:])


class WithoutTime(FiniteDataset):
    """A course that lacks one inner time, so that one leg spans it."""

    whole: Dataset
    index: int

    def load_course(self) -> Course:
        course = self.whole.time_course
        assert course, "only a course has times"
        rows = course.rows[: self.index] + course.rows[self.index + 1 :]
        return Course(course.timeline.without(self.index), rows)

    def snap(self, x: Tensor) -> Tensor:
        return self.whole.snap(x)

    def __reduce__(self) -> tuple[Any, ...]:
        # A worker has the whole course already, so none of its rows travel again.
        return partial(type(self), whole=self.whole, index=self.index), ()


def left_out_in_turn(dataset: Dataset) -> list[WithoutTime]:
    course = dataset.time_course
    inner = range(1, len(course.rows) - 1) if course else ()
    return [WithoutTime(whole=dataset, index=index) for index in inner]


def _joined(times: Sequence[Sequence[Split]]) -> Split:
    """Evenly interleaved, so that every fold of a part holds all legs in their usual shares."""
    points, classes = {}, {}
    for part in PARTS:
        pools = [split[part][:].points for splits in times for split in splits]
        order = torch.cat([(torch.arange(len(x)) + 0.5) / len(x) for x in pools]).argsort(
            stable=True
        )
        points[part] = torch.cat(pools)[order]
        classes[part] = torch.repeat_interleave(torch.tensor([*map(len, pools)]))[order]
    train, validation, heldout = PARTS
    condition = Split(classes[train], classes[heldout], classes[validation])
    return Split(points[train], points[heldout], points[validation], condition)
