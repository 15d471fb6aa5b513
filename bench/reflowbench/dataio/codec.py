"""The way between a data set's own values and the points that flows train on."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from reflowbench.dataio.maps import UNBOUNDED, Floats, Maps
from reflowbench.dataio.splitting import Keys, uniform_noise
from reflowbench.errors import InputError, unknown

Points = NDArray[np.float32]

CELLS_AT_ONCE = 1 << 18


@dataclass(frozen=True, eq=False)
class Codec:
    """`columns`, `shape` and `kinds` describe one sample as the user has it. They count constant
    columns; `dimension`, the width d of a point, does not.
    """

    columns: tuple[str, ...]
    shape: tuple[int, ...]
    kinds: tuple[str, ...]
    units: str
    maps: Maps
    classes: tuple[str, ...] = ()
    condition_columns: tuple[str, ...] = ()
    condition_maps: Maps | None = None  # where the condition is a vector

    @classmethod
    def affine(
        cls,
        centre: ArrayLike,
        scale: ArrayLike,
        columns: Sequence[str],
        shape: Sequence[int],
        units: str,
        classes: Sequence[str] = (),
        condition_width: int = 0,
    ) -> Self:
        """x = (raw - centre) / scale. A column of scale 0 is constant, and no part of x."""
        width = math.prod(shape)
        if len(columns) != width:
            raise InputError(f"{len(columns)} column names for samples of shape {tuple(shape)}.")
        maps = Maps.of(width, centre=np.ravel(centre), scale=np.ravel(scale))
        vector = tuple(f"condition_{j + 1}" for j in range(condition_width))
        return cls(
            tuple(columns),
            tuple(map(int, shape)),
            tuple("real" if spread else "constant" for spread in maps.scale),
            units,
            maps,
            tuple(map(str, classes)),
            ("label",) if len(classes) else vector,
            Maps.of(condition_width) if condition_width else None,
        )

    def to_dict(self) -> dict[str, Any]:
        return {
            "columns": list(self.columns),
            "shape": list(self.shape),
            "kinds": list(self.kinds),
            "units": self.units,
            "maps": self.maps.to_dict(),
            "classes": list(self.classes),
            "condition_columns": list(self.condition_columns),
            "condition_maps": self.condition_maps.to_dict() if self.condition_maps else None,
        }

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Self:
        vector = stored["condition_maps"]
        return cls(
            tuple(stored["columns"]),
            tuple(stored["shape"]),
            tuple(stored["kinds"]),
            stored["units"],
            Maps.of(len(stored["columns"]), **stored["maps"]),
            tuple(stored["classes"]),
            tuple(stored["condition_columns"]),
            Maps.of(len(stored["condition_columns"]), **vector) if vector else None,
        )

    @cached_property
    def varying(self) -> NDArray[np.intp]:
        """The positions in `columns` of a point's coordinates."""
        return np.flatnonzero([kind != "constant" for kind in self.kinds])

    @property
    def dimension(self) -> int:
        return len(self.varying)

    @property
    def holds_bytes(self) -> bool:
        """Whether samples are pictures whose every value is a whole number from 0 to 255."""
        maps = self.maps
        within = maps.step.all() and maps.low.min() >= 0 and maps.high.max() <= 255
        return bool(len(self.shape) > 1 and within and maps.stray_high.min() == UNBOUNDED)

    def encode(self, raw: ArrayLike, keys: Keys | None = None) -> Points:
        """(..., *shape) in the user's units -> (..., d). One key a row also dequantises."""
        rows, leading = _rows(raw, self.shape)
        maps = self.maps.take(self.varying)
        noisy = maps.noise.any() or maps.zero_noise.any()

        def block(at: slice) -> Floats:
            uniform = (
                uniform_noise(keys[at], len(maps.noise)) if noisy and keys is not None else None
            )
            return maps.forward(rows[at][:, self.varying].astype(np.float64), uniform)

        points = _in_blocks(block, np.empty((len(rows), self.dimension), np.float32))
        return points.reshape(*leading, self.dimension)

    def decode(self, x: ArrayLike, exact: bool = True) -> Floats:
        """(..., d) -> (..., *shape) in the user's units. `exact` makes each value of its kind."""
        rows, leading = _rows(x, (self.dimension,))
        maps = self.maps.take(self.varying)

        def block(at: slice) -> Floats:
            raw = np.tile(self.maps.centre, (len(rows[at]), 1))
            raw[:, self.varying] = maps.inverse(rows[at].astype(np.float64), exact)
            return raw

        raw = _in_blocks(block, np.empty((len(rows), len(self.columns))))
        return raw.reshape(*leading, *self.shape)

    def snap(self, x: ArrayLike) -> Points:
        """encode(decode(x)): the points of the samples as the user gets them."""
        rows, leading = _rows(x, (self.dimension,))
        points = rows.astype(np.float32)
        columns = np.flatnonzero(self.maps.constrained[self.varying])
        if len(columns):
            maps = self.maps.take(self.varying[columns])
            points[:, columns] = _in_blocks(
                lambda at: maps.forward(maps.inverse(rows[at][:, columns].astype(float), True)),
                np.empty((len(rows), len(columns)), np.float32),
            )
        return points.reshape(*leading, self.dimension)

    def encode_condition(self, values: Any) -> NDArray[Any]:
        """Labels -> int64 (n,), or numbers -> float32 (n, c). For one value, n is 1."""
        if self.classes:
            labels, each = np.unique(np.asarray(values).astype(str).ravel(), return_inverse=True)
            return np.array([self._class_of(str(label)) for label in labels], np.int64)[each]
        if self.condition_maps is None:
            raise InputError("The flow was trained without a condition, so it cannot take one.")
        width = len(self.condition_columns)
        problem = (
            f"A condition is {width} finite number(s), for {', '.join(self.condition_columns)}; "
            f"got {str(values)[:60]!r}."
        )
        try:
            given = np.atleast_1d(values)
            if given.ndim == 1 and any("," in str(value) for value in given[:1]):
                given = np.array([str(value).split(",") for value in given])
            numbers = given.astype(np.float64)
        except (TypeError, ValueError) as error:
            raise InputError(problem) from error
        if numbers.ndim == 1:
            numbers = numbers[:, None] if width == 1 else numbers[None]
        if numbers.shape[1:] != (width,) or not np.isfinite(numbers).all():
            raise InputError(problem)
        return self.condition_maps.forward(numbers).astype(np.float32)

    def decode_condition(self, condition: ArrayLike) -> NDArray[Any]:
        """Class indices -> their labels as written, or vectors -> (n, c) in the user's units."""
        if self.classes:
            return np.array(self.classes, dtype=object)[np.asarray(condition, np.int64)]
        if self.condition_maps is None:
            raise InputError("The flow was trained without a condition, so it cannot take one.")
        return self.condition_maps.inverse(np.asarray(condition, np.float64), exact=True)

    def _class_of(self, label: str) -> int:
        for spelling in (str.strip, _loosely):
            found = [i for i, name in enumerate(self.classes) if spelling(name) == spelling(label)]
            if len(found) == 1:
                return found[0]
        raise unknown("condition", label, self.classes)


def _loosely(label: str) -> object:
    """So that 3.0 finds the class 3, and true finds True."""
    try:
        return float(label)
    except ValueError:
        return label.strip().lower()


def _rows(values: ArrayLike, shape: tuple[int, ...]) -> tuple[NDArray[Any], tuple[int, ...]]:
    array = np.asarray(values)
    if array.shape[-len(shape) :] != shape:
        raise InputError(f"Expected samples of shape {shape}; got an array of {array.shape}.")
    return array.reshape(-1, math.prod(shape)), array.shape[: -len(shape)]


def _in_blocks(block: Callable[[slice], Floats], out: NDArray[Any]) -> NDArray[Any]:
    """Fill `out` a few rows at a time, which bounds the memory of the steps between."""
    size = max(1, CELLS_AT_ONCE // out.shape[1])
    with np.errstate(over="ignore", invalid="ignore"):
        for start in range(0, len(out), size):
            out[start : start + size] = block(slice(start, start + size))
    return out
