"""The way between a data set's own values and the points that flows train on."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, is_dataclass
from functools import cached_property
from itertools import accumulate
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from reflowbench.dataio.column import Column
from reflowbench.dataio.dates import Dates
from reflowbench.dataio.numbers import Grid, Ranks, Scale
from reflowbench.dataio.splitting import row_keys, uniform_noise
from reflowbench.dataio.table import Floats, numbered_names
from reflowbench.dataio.transforms import Constant, Gaps, OneHot
from reflowbench.errors import InputError

Points = NDArray[np.float32]

VALUES_AT_ONCE, FEWEST_ROWS = 1 << 16, 1 << 12


@dataclass(frozen=True, eq=False)
class Codec:
    """A sample has `shape`, and its values go through `columns` in turn.

    The pixels of a picture share one column, or one for each position along its last axis.
    """

    columns: tuple[Column, ...]
    shape: tuple[int, ...]
    units: str = ""
    classes: tuple[str, ...] = ()
    condition: "Codec | None" = None
    """Of a condition that is a vector."""
    condition_names: tuple[str, ...] = ()
    order: tuple[str, ...] = ()
    """All names in the table that it was fitted to."""

    @classmethod
    def affine(
        cls,
        centre: ArrayLike,
        scale: ArrayLike,
        names: Sequence[str],
        shape: Sequence[int],
        units: str,
        classes: Sequence[str] = (),
        condition_width: int = 0,
    ) -> Self:
        """x = (raw - centre) / scale. A column of scale 0 is constant, and no part of x."""
        if len(names) != math.prod(shape):
            raise InputError(f"{len(names)} column names for samples of shape {tuple(shape)}.")
        centres, scales = (np.full(len(names), np.ravel(x), float) for x in (centre, scale))
        columns = tuple(
            Column(name, Scale(centre=middle, scale=spread) if spread else Constant(middle))
            for name, middle, spread in zip(names, centres, scales, strict=True)
        )
        vector = tuple(f"condition_{j + 1}" for j in range(condition_width))
        condition = Codec(tuple(map(Column, vector)), (len(vector),)) if vector else None
        given = ("label",) if len(classes) else vector
        return cls(columns, tuple(map(int, shape)), units, tuple(classes), condition, given)

    def to_dict(self) -> dict[str, Any]:
        return _plain(self)

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Self:
        return _rebuilt(stored)

    @cached_property
    def by_name(self) -> dict[str, Column]:
        """The column of each of a sample's values."""
        if self._turns == 1:
            return {column.name: column for column in self.columns}
        names = numbered_names(math.prod(self.shape))
        return dict(zip(names, self.columns * self._turns, strict=True))

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self.by_name)

    @property
    def dimension(self) -> int:
        return self._turns * self._width

    @property
    def categories(self) -> tuple[tuple[int, int], ...]:
        """The first coordinate of each one-hot group, and its size."""
        sizes = ((at.start, column.transform.categories) for column, at in self._places)
        return tuple((start, size) for start, size in sizes if size)

    def spikes(self, rows: int) -> tuple[tuple[int, int], ...]:
        """Each coordinate on which many rows share a value, and the number of such values."""
        ranked = ((at, own) for c, at in self._places if isinstance(own := c.numbers, Ranks))
        found = [(at.stop - 1, count) for at, own in ranked if (count := own.spikes(rows))]
        starts = (turn * self._width for turn in range(self._turns))
        return tuple((start + place, count) for start in starts for place, count in found)

    @property
    def holds_text(self) -> bool:
        return any(column.kind != "real" for column in self.columns)

    @property
    def holds_bytes(self) -> bool:
        """Whether samples are pictures whose every value is a whole number from 0 to 255."""
        return len(self.shape) > 1 and all(
            own and own.grid and not own.grid.decimals and own.least >= 0 and own.most <= 255
            for own in (column.numbers for column in self.columns)
        )

    def encode(self, raw: ArrayLike, spread: bool = False) -> Points:
        """(..., *shape) -> (..., d).

        `spread` sets equal rows apart, as a source needs: they would all end at one point.
        """
        rows, leading = as_rows(raw, self.shape)
        keys = row_keys(rows) if spread and self._turns == 1 else None
        rows = rows.reshape(-1, len(self.columns))
        points = np.empty((len(rows), self._width), np.float32)
        with np.errstate(over="ignore", invalid="ignore"):
            for some in _blocks(len(rows), self._width):
                noise = None if keys is None else uniform_noise(keys[some], self._width)
                for j, (column, at) in enumerate(self._places):
                    own, values = column.transform, column.filled(rows[some, j].astype(np.float64))
                    points[some, at] = (
                        own.transform(values) if noise is None else own.spread(values, noise[:, at])
                    )
        return points.reshape(*leading, self.dimension)

    def decode(self, x: ArrayLike, exact: bool = True) -> Floats:
        """(..., d) -> (..., *shape), as `Column` has values. `exact` allows only valid ones."""
        points, leading = as_rows(x, (self.dimension,))
        points = points.reshape(-1, self._width)
        raw = np.empty((len(points), len(self.columns)))
        with np.errstate(over="ignore", invalid="ignore"):
            for some in _blocks(len(points), self._width):
                for j, (column, at) in enumerate(self._places):
                    raw[some, j] = column.transform.inverse(points[some, at].astype(float), exact)
        # A diverged sample must not pass for a valid one.
        raw[~np.isfinite(points).all(axis=1)] = np.nan
        return raw.reshape(*leading, *self.shape)

    def snap(self, x: Points) -> Points:
        """The points of the samples as the user gets them, but for rounding that is very fine."""
        ends, rough, places = self._snapping
        points = x.reshape(-1, self._width)
        snapped = points.clip(*ends)
        if len(places):
            snapped[:, places] = rough.encode(rough.decode(points[:, places]))
        return np.where(np.isfinite(x), snapped.reshape(x.shape), x)

    def frame(self, raw: Floats) -> pd.DataFrame:
        """Decoded samples as a table, with labels and dates as they were written."""
        named = zip(self.by_name.items(), raw.reshape(-1, len(self.by_name)).T, strict=True)
        return pd.DataFrame({name: column.written(own * 1.0) for (name, column), own in named})

    @property
    def _turns(self) -> int:
        return math.prod(self.shape) // len(self.columns)

    @property
    def _width(self) -> int:
        return self._places[-1][1].stop

    @cached_property
    def _snapping(self) -> tuple[Points, "Codec", list[int]]:
        """The ends of all coordinates, and the columns that need more than a clip, with theirs."""
        ends, columns, places = np.outer([-np.inf, np.inf], np.ones(self._width)), [], list[int]()
        for column, at in self._places:
            if free := column.transform.free_range:
                ends[:, at.start] = free
            else:
                columns.append(column)
                places += range(at.start, at.stop)
        return ends.astype(np.float32), Codec(tuple(columns), (len(columns),)), places

    @cached_property
    def _places(self) -> list[tuple[Column, slice]]:
        ends = accumulate(column.transform.width for column in self.columns)
        pairs = zip(self.columns, ends, strict=True)
        return [(column, slice(end - column.transform.width, end)) for column, end in pairs]


def as_rows(values: ArrayLike, shape: tuple[int, ...]) -> tuple[NDArray[Any], tuple[int, ...]]:
    array = np.asarray(values)
    if array.shape[-len(shape) :] != shape:
        raise InputError(f"Expected samples of shape {shape}; got an array of {array.shape}.")
    return array.reshape(-1, math.prod(shape)), array.shape[: -len(shape)]


def _blocks(rows: int, width: int) -> Iterator[slice]:
    """A few rows at a time, which stay in the cache while each of their columns is filled."""
    size = max(VALUES_AT_ONCE // max(width, 1), FEWEST_ROWS)
    return (slice(start, start + size) for start in range(0, rows, size))


_TYPES = {
    cls.__name__: cls for cls in (Codec, Column, Constant, Dates, Gaps, Grid, OneHot, Ranks, Scale)
}


def _plain(value: Any) -> Any:
    if is_dataclass(value):
        own = {field.name: _plain(getattr(value, field.name)) for field in fields(value)}
        return {"type": type(value).__name__} | own
    if isinstance(value, np.ndarray):
        return {"array": value.tolist()}
    return [*map(_plain, value)] if isinstance(value, tuple) else value


def _rebuilt(value: Any) -> Any:
    if not isinstance(value, dict):
        return tuple(map(_rebuilt, value)) if isinstance(value, list) else value
    if "array" in value:
        return np.array(value["array"], np.float64)
    return _TYPES[value["type"]](**{k: _rebuilt(x) for k, x in value.items() if k != "type"})
