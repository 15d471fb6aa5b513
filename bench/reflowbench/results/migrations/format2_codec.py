"""Format 2's way between a user's values and a flow's points. Format 1's is a case of it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from reflowbench.dataio.codec import Codec, as_rows
from reflowbench.dataio.column import Column
from reflowbench.dataio.numbers import Grid, Scale
from reflowbench.dataio.transforms import Constant
from reflowbench.results.migrations.format2_maps import UNBOUNDED, Floats, Maps
from reflowbench.results.migrations.format2_noise import uniform_noise


@dataclass(frozen=True, eq=False, kw_only=True)
class OlderCodec(Codec):
    """`maps` does the arithmetic. Its `columns` only describe the values."""

    maps: Maps

    @cached_property
    def _varying(self) -> NDArray[np.intp]:
        return np.flatnonzero([column.transform.width for column in self.columns])

    def encode(self, raw: ArrayLike, spread: bool = False) -> NDArray[np.float32]:
        rows, leading = as_rows(np.asarray(raw, np.float64), self.shape)
        uniform = uniform_noise(rows, self.dimension) if spread else None
        points = self.maps.take(self._varying).forward(rows[:, self._varying], uniform)
        return points.astype(np.float32).reshape(*leading, self.dimension)

    def decode(self, x: ArrayLike, exact: bool = True) -> Floats:
        rows, leading = as_rows(np.asarray(x, np.float64), (self.dimension,))
        raw = np.tile(self.maps.centre, (len(rows), 1))
        raw[:, self._varying] = self.maps.take(self._varying).inverse(rows, exact)
        return raw.reshape(*leading, *self.shape)


def affine_codec(centre: Floats, scale: Floats, names: list[str], shape: Sequence[int]) -> Codec:
    return _codec(names, shape, Maps.of(len(names), centre=centre, scale=scale), scale == 0)


def stored_codec(stored: dict[str, Any]) -> Codec:
    names, given, vector = (stored[k] for k in ("columns", "condition_columns", "condition_maps"))
    constant = np.equal(stored["kinds"], "constant")
    codec = _codec(names, stored["shape"], Maps.of(len(names), **stored["maps"]), constant)
    if vector:
        maps = Maps.of(len(given), **vector)
        codec = replace(codec, condition=_codec(given, [len(given)], maps, np.zeros(len(given))))
    return replace(codec, classes=tuple(stored["classes"]), condition_names=tuple(given))


def _codec(names: list[str], shape: Sequence[int], maps: Maps, constant: NDArray[Any]) -> Codec:
    def described(j: int) -> Constant | Scale:
        if constant[j]:
            return Constant(maps.centre[j])
        # The range of pixels. Other columns never refused a value.
        low, high = (maps.low[j], maps.high[j]) if len(shape) > 1 else (-math.inf, math.inf)
        high = high if maps.stray_high[j] == UNBOUNDED else math.inf
        low, high = (x if abs(x) < UNBOUNDED else math.copysign(math.inf, x) for x in (low, high))
        return Scale(low, high, Grid() if maps.step[j] else None)

    columns = tuple(Column(name, described(j)) for j, name in enumerate(names))
    return OlderCodec(columns, tuple(shape), maps=maps)
