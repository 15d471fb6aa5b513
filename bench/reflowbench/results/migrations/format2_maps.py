"""Format 2's map of each column between the user's units and the flow's. Never improve it."""

from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
UNBOUNDED = 1e300


@dataclass(frozen=True, eq=False)
class Maps:
    """One number a column in each field.

    Values take a square root below `knee`, move away from zero by `gap`, are standardised, grow
    as a logarithm beyond `fence`, and are put in `unit`. The rest says what a valid value is.
    """

    knee: Floats
    gap: Floats
    centre: Floats
    scale: Floats
    fence: Floats
    slope: Floats
    unit: Floats
    origin: Floats
    step: Floats
    zero_reach: Floats
    smallest: Floats
    low: Floats
    high: Floats
    stray_low: Floats
    stray_high: Floats
    farthest: Floats
    zero_noise: Floats
    noise: Floats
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

    def take(self, columns: Any) -> Self:
        return type(self)(**{name: values[columns] for name, values in vars(self).items()})

    @np.errstate(over="ignore", invalid="ignore")
    def forward(self, raw: Floats, uniform: Floats | None = None) -> Floats:
        """`uniform`, in [0, 1) and shaped like `raw`, dequantises."""
        knee = self.knee
        root = 2 * np.sqrt(np.clip(raw, 0, knee)) * np.sqrt(knee) - knee + np.minimum(raw, 0)
        value = np.where(raw < knee, root, raw)
        value += np.sign(value) * self.gap
        if uniform is not None:
            value += (2 * uniform - 1) * np.where(raw == 0, self.zero_noise, self.noise)
            value += uniform * (raw == self.high) * self.spill_high
            value -= (1 - uniform) * (raw == self.low) * self.spill_low
        z = (value - self.centre) / self.scale
        far, fence, slope = self._beyond_fence(z)
        z[far] = np.sign(z[far]) * (fence + slope * np.log1p((abs(z[far]) - fence) / slope))
        return z * self.unit + self.origin

    @np.errstate(over="ignore", invalid="ignore")
    def inverse(self, x: Floats, exact: bool) -> Floats:
        z = (x - self.origin) / self.unit
        far, fence, slope = self._beyond_fence(z)
        exponent = np.minimum((abs(z[far]) - fence) / slope, 100)
        z[far] = np.sign(z[far]) * (fence + slope * np.expm1(exponent))
        z = np.clip(z, -self.farthest, self.farthest) if exact else z
        value, knee = z * self.scale + self.centre, self.knee
        raw = np.sign(value) * np.maximum(abs(value) - self.gap, 0)
        share = np.clip(raw + knee, 0, 2 * knee) / np.where(knee > 0, 2 * knee, 1)
        raw = np.where(raw < knee, knee * share**2 + np.minimum(raw + knee, 0), raw)
        return np.where(np.isfinite(x), self._valid(raw, value) if exact else raw, np.nan)

    def _valid(self, raw: Floats, value: Floats) -> Floats:
        raw = np.where(self.step > 0, np.rint(raw), raw)
        if self.zero_reach.any():
            raw = np.where(abs(raw) < self.smallest, np.sign(value) * self.smallest, raw)
            raw[abs(value) < self.zero_reach] = 0
        stray = (raw < self.stray_low) | (raw > self.stray_high)
        return np.where(stray, raw, np.clip(raw, self.low, self.high)) + 0.0

    def _beyond_fence(self, z: Floats) -> tuple[NDArray[np.bool_], Floats, Floats]:
        far = abs(z) > self.fence
        columns = np.nonzero(far)[-1]
        return far, self.fence[columns], self.slope[columns]
