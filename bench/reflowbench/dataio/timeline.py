"""The times of a course, and the legs between neighbouring ones."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Self

from reflowbench.dataio.table import NUMBER, listing
from reflowbench.errors import InputError

FEWEST_TIMES = 3


@dataclass(frozen=True)
class Timeline:
    """A flow takes each leg in a time of its own, from 0 to 1, and is told the leg as a class.

    Rows of different `classes` never mix, so each class has its own legs.
    """

    name: str
    labels: tuple[str, ...]
    times: tuple[float, ...]
    classes: tuple[str, ...] = ()

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Self:
        return cls(stored["name"], *(tuple(stored[key]) for key in ("labels", "times", "classes")))

    @property
    def leg_names(self) -> tuple[str, ...]:
        legs = (f"{self.name} {a} to {b}" for a, b in pairwise(self.labels))
        return tuple(f"{leg}, {c}" if c else leg for leg in legs for c in self.classes or ("",))

    def leg_class(self, leg: Any, classes: Any) -> Any:
        """The index into `leg_names`, for rows of these classes."""
        return leg * (len(self.classes) or 1) + classes

    def without(self, index: int) -> Self:
        labels, times = self.labels, self.times
        return replace(
            self,
            labels=labels[:index] + labels[index + 1 :],
            times=times[:index] + times[index + 1 :],
        )

    def route(self, start: float, end: float) -> list[tuple[int, float, float]]:
        """Each leg on the way, in turn, with its own times at which the way enters and leaves."""
        legs = []
        for leg, (first, last) in enumerate(pairwise(self.times)):
            a, b = (min(max((time - first) / (last - first), 0.0), 1.0) for time in (start, end))
            if a != b:
                legs.append((leg, float(a), float(b)))
        return legs if start < end else legs[::-1]

    def find(self, value: object) -> float:
        """A number, or a label that is written like the course's own. NaN beyond its ends."""
        text = str(value).strip()
        alike = times_in([*self.labels, text])
        time = alike[-1] if alike[:-1] == list(self.times) else math.nan
        time = times_in([text, "0"])[0] if math.isnan(time) else time
        return time if self.times[0] <= time <= self.times[-1] else math.nan

    def time_of(self, value: object) -> float:
        if math.isnan(time := self.find(value)):
            raise InputError(
                f"{self.name} = {str(value)!r} is no time within the course, which has "
                f"{listing(self.labels)}. The flow knows nothing beyond its ends."
            )
        return time


def times_in(labels: Sequence[str]) -> list[float]:
    """The numbers in labels that differ in nothing else, as D0 and D7 do. Otherwise all are NaN."""
    # A hyphen that every label has, as in day-1, is no minus sign, unless it leads.
    for number in (rf"(?:(?<![\w-])-|(?<!^-)){NUMBER.removeprefix('[-+]?')}", NUMBER):
        found = [re.fullmatch(rf"(\D*?)({number})(\D*)", text.replace(",", ".")) for text in labels]
        matches = list(filter(None, found))
        if len(matches) == len(labels) and len({(m[1], m.groups()[-1]) for m in matches}) == 1:
            return [float(match[2]) for match in matches]
    return [math.nan] * len(labels)
