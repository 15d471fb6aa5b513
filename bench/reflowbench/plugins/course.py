"""A time course: rows at three or more times, which the harness trains on as legs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Self

import torch
from torch import Tensor

from reflowbench.dataio.timeline import FEWEST_TIMES, Timeline
from reflowbench.errors import InputError
from reflowbench.estimators.draw import Draw
from reflowbench.estimators.robust import tamed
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

    @cached_property
    def centres(self) -> Tensor:
        """The mean of the training rows, (times, classes, d)."""
        means = [tamed(split["train"][:].points).mean(0) for own in self.rows for split in own]
        return torch.stack(means).unflatten(0, (len(self.rows), -1))

    def first_cells(self) -> Draw:
        """Those of the first time with their classes, the held-out ones first."""
        return _interleaved([split.rows()[:] for split in self.rows[0]])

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
    train, validation, heldout = (
        _interleaved([split[part][:].points for own in times for split in own]) for part in PARTS
    )
    classes: list[Any] = [rows.condition for rows in (train, heldout, validation)]
    return Split(train.points, heldout.points, validation.points, Split(*classes))


def _interleaved(by_class: list[Tensor]) -> Draw:
    """Evenly, so that any stretch of the rows holds all classes in their usual shares."""
    places = torch.cat([(torch.arange(len(x)) + 0.5) / len(x) for x in by_class])
    classes = torch.repeat_interleave(torch.tensor([*map(len, by_class)]))
    return Draw(torch.cat(by_class), classes)[places.argsort(stable=True)]
