"""Invertible transforms between one column's values, (n,), and its coordinates, (n, width)."""

from dataclasses import dataclass

import numpy as np

from reflowbench.dataio.table import Floats, Mask

# A value that fewer training rows hold would give those rows away, so no sample repeats it.
COMMON = 3
# A category is a corner this far from the origin.
HOT = 2.0
GOLDEN = (5**0.5 - 1) / 2


class Transform:
    @property
    def width(self) -> int:
        return 1

    @property
    def categories(self) -> int:
        """How many of the first coordinates are one-hot."""
        return 0

    @property
    def free_range(self) -> tuple[float, float] | None:
        """The ends of its one coordinate, if every point between them is as good as a value."""
        return None

    def transform(self, values: Floats) -> Floats:
        raise NotImplementedError

    def inverse(self, z: Floats, exact: bool) -> Floats:
        """With `exact`, only values that the column can take."""
        raise NotImplementedError

    def spread(self, values: Floats, uniform: Floats) -> Floats:
        """`transform`, with equal values set apart by numbers (n, width) in [0, 1)."""
        return self.transform(values)

    def knows(self, values: Floats) -> Mask:
        """Which values are like those that it was fitted to."""
        return ~np.isnan(values)


@dataclass(frozen=True, eq=False)
class Constant(Transform):
    value: float

    @property
    def width(self) -> int:
        return 0

    def transform(self, values: Floats) -> Floats:
        return np.empty((len(values), 0))

    def inverse(self, z: Floats, exact: bool) -> Floats:
        return np.full(len(z), self.value)


@dataclass(frozen=True, eq=False)
class OneHot(Transform):
    """Of the indices 0, 1, ..., which have these shares of the rows."""

    shares: Floats

    @property
    def width(self) -> int:
        return len(self.shares)

    @property
    def categories(self) -> int:
        return len(self.shares)

    def transform(self, values: Floats) -> Floats:
        """Rows with no index, -1, are dealt out among all in proportion."""
        indices = np.nan_to_num(values, nan=-1).astype(np.intp)
        turns = GOLDEN * np.arange(np.count_nonzero(indices < 0)) % 1
        indices[indices < 0] = self.shares[:-1].cumsum().searchsorted(turns)
        return HOT * (indices[:, None] == np.arange(self.width))

    def inverse(self, z: Floats, exact: bool) -> Floats:
        return z.argmax(axis=1).astype(np.float64)

    def spread(self, values: Floats, uniform: Floats) -> Floats:
        return self.transform(values) + (uniform - 0.5) * (HOT / 2)

    def knows(self, values: Floats) -> Mask:
        return values >= 0


EMPTY = OneHot(np.array([1.0, 0.0]))


@dataclass(frozen=True, eq=False)
class Gaps(Transform):
    """Whether a value is there is a category. A gap, NaN, has the coordinates of `filler`."""

    present: Transform
    filler: float

    @property
    def width(self) -> int:
        return 2 + self.present.width

    @property
    def categories(self) -> int:
        return 2

    def transform(self, values: Floats) -> Floats:
        gap, filled = np.isnan(values), np.nan_to_num(values, nan=self.filler)
        return np.hstack([EMPTY.transform(gap * 1.0), self.present.transform(filled)])

    def inverse(self, z: Floats, exact: bool) -> Floats:
        gap = EMPTY.inverse(z[:, :2], exact)
        return np.where(gap, np.nan, self.present.inverse(z[:, 2:], exact))

    def spread(self, values: Floats, uniform: Floats) -> Floats:
        gap, filled = np.isnan(values), np.nan_to_num(values, nan=self.filler)
        flag = EMPTY.spread(gap * 1.0, uniform[:, :2])
        return np.hstack([flag, self.present.spread(filled, uniform[:, 2:])])

    def knows(self, values: Floats) -> Mask:
        return np.isnan(values) | self.present.knows(values)
