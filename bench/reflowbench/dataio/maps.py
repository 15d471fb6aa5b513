"""Each column's map between the user's units and those that flows train in."""

from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

UNBOUNDED = 1e300  # JSON has no infinity
MAX_EXPONENT = 100.0


@dataclass(frozen=True, eq=False)
class Maps:
    """One number a column in each field. `forward` takes four steps, and `inverse` undoes them.

    1. Values below `knee` go through a square root, so that few samples fall below zero.
    2. Values other than zero move away from it by `gap`, so that a flow can tell them from it.
    3. z = (value - centre) / scale. Beyond `fence`, z grows as `slope` times a logarithm.
    4. x = z * unit + origin, which is z unless the data keep their own units.
    """

    knee: Floats
    gap: Floats
    centre: Floats
    scale: Floats
    fence: Floats
    slope: Floats
    unit: Floats
    origin: Floats
    # What a valid value is:
    step: Floats  # 1 for whole numbers, else 0
    zero_reach: Floats  # after step 2, all that is closer to zero than this is zero
    smallest: Floats  # the least size of any other value
    low: Floats
    high: Floats
    stray_low: Floats  # below this, and above the next, lie strays, which `low` does not bind
    stray_high: Floats
    farthest: Floats  # the largest |z| of step 3 that a sample may have, before it is compressed
    # Half the width of the noise that dequantises zeros and other values, after step 2:
    zero_noise: Floats
    noise: Floats
    # How much further outwards that noise reaches for values at `low` and at `high`:
    spill_low: Floats
    spill_high: Floats

    @classmethod
    def of(cls, width: int, **given: Any) -> Self:
        """The identity, but for the given fields: a number for all columns, or one each."""
        identity = {field.name: 0.0 for field in fields(cls)}
        identity |= dict.fromkeys(("scale", "slope", "unit"), 1.0)
        identity |= dict.fromkeys(("fence", "high", "stray_high", "farthest"), UNBOUNDED)
        identity |= dict.fromkeys(("low", "stray_low"), -UNBOUNDED)
        return cls(**{k: np.full(width, v, np.float64) for k, v in (identity | given).items()})

    def to_dict(self) -> dict[str, Any]:
        return {
            name: values[0].item() if len(np.unique(values)) == 1 else values.tolist()
            for name, values in vars(self).items()
        }

    def take(self, columns: Any) -> Self:
        return type(self)(**{name: values[columns] for name, values in vars(self).items()})

    @property
    def constrained(self) -> NDArray[np.bool_]:
        """The columns in which not every number is valid."""
        return (self.step > 0) | (self.zero_reach > 0) | (self.low > -UNBOUNDED)

    def forward(self, raw: Floats, uniform: Floats | None = None) -> Floats:
        """`uniform`, in [0, 1) and shaped like `raw`, dequantises."""
        value = open_zero(raw, self.knee, self.gap)
        if uniform is not None:
            value = value + (2 * uniform - 1) * np.where(raw == 0, self.zero_noise, self.noise)
            value += uniform * (raw == self.high) * self.spill_high
            value -= (1 - uniform) * (raw == self.low) * self.spill_low
        z = (value - self.centre) / self.scale
        far, fence, slope = self._beyond_fence(z)
        z[far] = np.sign(z[far]) * (fence + slope * np.log1p((abs(z[far]) - fence) / slope))
        return z * self.unit + self.origin

    def inverse(self, x: Floats, exact: bool) -> Floats:
        z = (x - self.origin) / self.unit
        far, fence, slope = self._beyond_fence(z)
        exponent = np.minimum((abs(z[far]) - fence) / slope, MAX_EXPONENT)
        z[far] = np.sign(z[far]) * (fence + slope * np.expm1(exponent))
        if exact:
            z = np.clip(z, -self.farthest, self.farthest)
        value = z * self.scale + self.centre
        raw = _close_zero(value, self.knee, self.gap)
        if exact and self.constrained.any():
            raw = self._valid(raw, value)
        # A diverged sample must not pass for a valid one.
        return np.where(np.isfinite(x), raw, np.nan)

    def _valid(self, raw: Floats, value: Floats) -> Floats:
        raw = np.where(self.step > 0, np.rint(raw), raw)
        if self.zero_reach.any():
            raw = np.where(abs(raw) < self.smallest, np.sign(value) * self.smallest, raw)
            raw[abs(value) < self.zero_reach] = 0
        stray = (raw < self.stray_low) | (raw > self.stray_high)
        return np.where(stray, raw, np.clip(raw, self.low, self.high)) + 0.0  # no -0.0

    def _beyond_fence(self, z: Floats) -> tuple[NDArray[np.bool_], Floats, Floats]:
        far = abs(z) > self.fence
        columns = np.nonzero(far)[-1]
        return far, self.fence[columns], self.slope[columns]


def open_zero(raw: Floats, knee: Floats, gap: Floats) -> Floats:
    """Steps 1 and 2."""
    if knee.any():
        root = 2 * np.sqrt(np.clip(raw, 0, knee)) * np.sqrt(knee) - knee + np.minimum(raw, 0)
        raw = np.where(raw < knee, root, raw)
    return raw + np.sign(raw) * gap if gap.any() else raw


def _close_zero(value: Floats, knee: Floats, gap: Floats) -> Floats:
    if gap.any():
        value = np.sign(value) * np.maximum(abs(value) - gap, 0)
    if knee.any():
        share = np.clip(value + knee, 0, 2 * knee) / np.where(knee > 0, 2 * knee, 1)
        value = np.where(value < knee, knee * share**2 + np.minimum(value + knee, 0), value)
    return value
