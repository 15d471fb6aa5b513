"""Axis limits and ticks, with plain labels: matplotlib's own log labels are slow to typeset."""

import math
from collections.abc import Collection, Mapping, Sequence

from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import MaxNLocator, NullLocator

from reflowbench.report.words import number
from reflowbench.verdicts.estimates import Estimate

MOST_TICKS = 6


def fit_scale(
    ax: Axes, which: str, values: Collection[Estimate], linear: bool = False, trifle: float = 0
) -> None:
    """Log if the means span a wide range, and symlog if the smallest may be zero or a `trifle`."""
    means = [value.mean for value in values]
    ends = means + [x for value in values for x in (value.low, value.high) if math.isfinite(x)]
    least, most = min(means), max(means)
    axis, set_scale = (ax.xaxis, ax.set_xscale) if which == "x" else (ax.yaxis, ax.set_yscale)
    noise = max(_noise(values), trifle * (least < trifle))
    if linear or most <= 8 * max(least, noise):
        pad = 0.07 * (max(ends) - min(ends)) or 0.1 * abs(most) or 1
        low, high = min(ends) - pad, max(ends) + pad
        ticks = list(MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(low, high))
    elif not noise:
        set_scale("log")
        low, high = max(min(ends), least / 3) / 1.3, min(max(ends), most * 3) * 1.3
        ticks = _decades(low, high, (1, 3) if high < 300 * low else (1,))
    else:
        near_zero = 10.0 ** round(math.log10(noise) + 0.2)
        set_scale("symlog", linthresh=near_zero, linscale=0.8)
        low = max(min(ends), 3 * min(least, 0) - 0.4 * near_zero) - 0.3 * near_zero
        high = min(max(ends), most * 3) * 1.5
        ticks = [0, *_decades(near_zero, high), *(-x for x in _decades(near_zero, -low))]
    ticks = [round(tick, 12) if abs(tick) < 1e-9 * high else tick for tick in ticks]
    shown = [tick for tick in ticks if low <= tick <= high]
    set_ticks(axis, shown, [number(tick, 5) for tick in shown])
    (ax.set_xlim if which == "x" else ax.set_ylim)(low, high)


def count_scale(ax: Axes, counts: Collection[float], names: Mapping[float, str]) -> None:
    """A log x axis with ticks at the values used, always at the last and those with `names`."""
    ticks = sorted(set(counts))
    ax.set_xscale("log")
    ax.set_xlim(ticks[0] / 1.35, ticks[-1] * 1.35)
    room = math.log(1.8 * ticks[-1] / ticks[0]) / MOST_TICKS
    shown = [tick for tick in ticks if tick in names or tick == ticks[-1]]
    for tick in ticks:
        if all(abs(math.log(tick / other)) >= room for other in shown):
            shown.append(tick)
    set_ticks(ax.xaxis, shown, [names.get(tick) or brief(tick) for tick in shown])


def brief(count: float) -> str:
    return number(count) if count % 1024 else f"{count // 1024:.0f}k"


def set_ticks(axis: Axis, ticks: Sequence[float], labels: Sequence[str]) -> None:
    axis.set_minor_locator(NullLocator())
    axis.set_ticks(ticks, labels)


def _noise(values: Collection[Estimate]) -> float:
    """How far the values scatter around zero, or 0 if even the smallest is clear of it."""
    smallest = min(values, key=lambda value: value.mean)
    if smallest.mean > 0 and not smallest.low <= 0:
        return 0
    margin = smallest.margin if math.isfinite(smallest.margin) else 0
    return max(abs(smallest.mean), margin, max(value.mean for value in values) / 1e4)


def _decades(low: float, high: float, multiples: Sequence[int] = (1,)) -> list[float]:
    if high < low:
        return []
    powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    ticks = [x for power in powers for m in multiples if low <= (x := m * 10.0**power) <= high]
    return ticks[:: math.ceil(len(ticks) / MOST_TICKS) or 1]
