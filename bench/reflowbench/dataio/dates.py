"""Dates, times and durations as numbers, and back as they were written."""

import warnings
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from reflowbench.dataio.table import Floats

# In place of a format, for a column that has a type of its own.
TYPED, ZONED, DURATION = "typed", "zoned", "duration"
DAY, SECOND = 86400, pd.Timedelta(seconds=1)
EPOCH = pd.Timestamp(0, unit="s", tz="UTC")
SOME = 2000


@dataclass(frozen=True)
class Dates:
    """They count seconds since 1970, or months if all are the first or all the last of one."""

    form: str
    to_month: int | None = None
    """The seconds from each to the start of a month."""

    @classmethod
    def of_type(cls, dtype: Any, cells: pd.Index) -> Self | None:
        zoned = isinstance(dtype, pd.DatetimeTZDtype)
        form = {"m": DURATION, "M": ZONED if zoned else TYPED}.get(dtype.kind)
        return cls(form)._by_month(cells) if form else None

    @classmethod
    def of_text(cls, cells: pd.Index) -> Self | None:
        """In a format that reads nearly all. If day and month can be swapped, the month leads."""
        some = cells[:: len(cells) // SOME + 1]
        with warnings.catch_warnings(action="ignore"):
            guesses = [guess_datetime_format(w, first) for first in (False, True) for w in some[:8]]
        forms = dict.fromkeys([*filter(None, guesses), "%H:%M", "%H:%M:%S"])
        read = {form: np.isfinite(cls(form).read(some)).mean() for form in forms}
        best = max(read, key=read.__getitem__)
        return cls(best)._by_month(cells) if read[best] > 0.9 else None

    def read(self, cells: pd.Index) -> Floats:
        """With NaN for each cell that is no such date."""
        if self.form == DURATION:
            return np.asarray(pd.to_timedelta(cells, errors="coerce") / SECOND, np.float64)
        form = "ISO8601" if self.form in (TYPED, ZONED) else self.form
        times = pd.to_datetime(cells, format=form, errors="coerce", utc=True)
        seconds = np.asarray((times - EPOCH) / SECOND, np.float64)
        return seconds if self.to_month is None else _months(seconds + self.to_month)

    def written(self, values: Floats) -> Any:
        seconds = values if self.to_month is None else _seconds(values) - self.to_month
        if self.form == DURATION:
            return pd.to_timedelta(np.rint(seconds * 1e6), unit="us")
        times = pd.to_datetime(np.rint(seconds * 1e6), unit="us", utc=True)
        if self.form in (TYPED, ZONED):
            return times if self.form == ZONED else times.tz_localize(None)
        return times.strftime(self.form)

    def _by_month(self, cells: pd.Index) -> Self:
        seconds = self.read(cells[:: len(cells) // SOME + 1])
        for shift in () if self.form == DURATION else (0, DAY):
            if not np.nan_to_num(_months(seconds + shift) % 1).any():
                return replace(self, to_month=shift)
        return self


def _months(seconds: Floats) -> Floats:
    whole = np.nan_to_num(seconds).astype("M8[s]").astype("M8[M]").astype(np.int64)
    return whole + (seconds - _start(whole)) / (_start(whole + 1) - _start(whole))


def _seconds(months: Floats) -> Floats:
    whole = np.floor(np.nan_to_num(months)).astype(np.int64)
    return _start(whole) + (months - whole) * (_start(whole + 1) - _start(whole))


def _start(months: Any) -> Floats:
    return months.astype("M8[M]").astype("M8[s]").astype(np.float64)
