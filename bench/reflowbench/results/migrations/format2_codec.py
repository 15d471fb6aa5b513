"""Format 2's way between a user's values and a flow's points. Format 1's is a case of it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from reflowbench.errors import InputError, unknown
from reflowbench.results.migrations.format2_maps import UNBOUNDED, Floats, Maps
from reflowbench.results.migrations.format2_noise import uniform_noise


@dataclass(frozen=True, eq=False)
class OlderCodec:
    """`columns`, `shape` and `kinds` count constant columns, which are no part of a point."""

    columns: tuple[str, ...]
    shape: tuple[int, ...]
    kinds: tuple[str, ...]
    maps: Maps
    classes: tuple[str, ...] = ()
    condition_columns: tuple[str, ...] = ()
    condition_maps: Maps | None = None

    @classmethod
    def affine(cls, centre: Floats, scale: Floats, names: list[str], shape: Sequence[int]) -> Self:
        kinds = tuple("real" if spread else "constant" for spread in scale)
        maps = Maps.of(len(names), centre=centre, scale=scale)
        return cls(tuple(names), tuple(shape), kinds, maps)

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Self:
        columns, names, vector = (
            stored[key] for key in ("columns", "condition_columns", "condition_maps")
        )
        return cls(
            tuple(columns),
            tuple(stored["shape"]),
            tuple(stored["kinds"]),
            Maps.of(len(columns), **stored["maps"]),
            tuple(stored["classes"]),
            tuple(names),
            Maps.of(len(names), **vector) if vector else None,
        )

    @cached_property
    def varying(self) -> NDArray[np.intp]:
        return np.flatnonzero([kind != "constant" for kind in self.kinds])

    @property
    def dimension(self) -> int:
        return len(self.varying)

    @property
    def holds_bytes(self) -> bool:
        maps = self.maps
        within = maps.step.all() and maps.low.min() >= 0 and maps.high.max() <= 255
        return bool(len(self.shape) > 1 and within and maps.stray_high.min() == UNBOUNDED)

    def encode(self, raw: ArrayLike, keys: object = None) -> NDArray[np.float32]:
        rows, leading = _rows(raw, self.shape)
        uniform = None if keys is None else uniform_noise(rows, self.dimension)
        points = self.maps.take(self.varying).forward(rows[:, self.varying], uniform)
        return points.astype(np.float32).reshape(*leading, self.dimension)

    def decode(self, x: ArrayLike, exact: bool = True) -> Floats:
        rows, leading = _rows(x, (self.dimension,))
        raw = np.tile(self.maps.centre, (len(rows), 1))
        raw[:, self.varying] = self.maps.take(self.varying).inverse(rows, exact)
        return raw.reshape(*leading, *self.shape)

    def encode_condition(self, values: Any) -> NDArray[Any]:
        if self.classes:
            labels, each = np.unique(np.asarray(values).astype(str).ravel(), return_inverse=True)
            return np.array([self._class_of(str(label)) for label in labels], np.int64)[each]
        if self.condition_maps is None:
            raise InputError("The flow was trained without a condition, so it cannot take one.")
        width = len(self.condition_columns)
        problem = InputError(
            f"A condition is {width} finite number(s), for {', '.join(self.condition_columns)}; "
            f"got {str(values)[:60]!r}."
        )
        try:
            given = np.atleast_1d(values)
            if given.ndim == 1 and any("," in str(value) for value in given[:1]):
                given = np.array([str(value).split(",") for value in given])
            numbers = given.astype(np.float64)
        except (TypeError, ValueError) as error:
            raise problem from error
        if numbers.ndim == 1:
            numbers = numbers[:, None] if width == 1 else numbers[None]
        if numbers.shape[1:] != (width,) or not np.isfinite(numbers).all():
            raise problem
        return self.condition_maps.forward(numbers).astype(np.float32)

    def decode_condition(self, condition: ArrayLike) -> NDArray[Any]:
        if self.condition_maps is None:
            return np.array(self.classes, dtype=object)[np.asarray(condition, np.int64)]
        return self.condition_maps.inverse(np.asarray(condition, np.float64), exact=True)

    def _class_of(self, label: str) -> int:
        for spelling in (str.strip, _loosely):
            found = [i for i, name in enumerate(self.classes) if spelling(name) == spelling(label)]
            if len(found) == 1:
                return found[0]
        raise unknown("condition", label, self.classes)


def _loosely(label: str) -> object:
    try:
        return float(label)
    except ValueError:
        return label.strip().lower()


def _rows(values: ArrayLike, shape: tuple[int, ...]) -> tuple[Floats, tuple[int, ...]]:
    array = np.asarray(values, np.float64)
    if array.shape[-len(shape) :] != shape:
        raise InputError(f"Expected samples of shape {shape}; got an array of {array.shape}.")
    return array.reshape(-1, math.prod(shape)), array.shape[: -len(shape)]
