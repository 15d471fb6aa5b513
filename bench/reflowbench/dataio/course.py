"""The rows of a table that was measured at several times."""

import math
from collections import defaultdict
from dataclasses import replace

import numpy as np

from reflowbench.dataio.conditions import Condition
from reflowbench.dataio.rows import by_column
from reflowbench.dataio.sides import MIN_ROWS, Side
from reflowbench.dataio.table import MISSING, Floats, Rows, listing
from reflowbench.dataio.timeline import FEWEST_TIMES, Timeline, times_in
from reflowbench.errors import InputError


def by_time(whole: Side, by: str, notes: list[str]) -> tuple[Timeline, list[Side]]:
    """One side for each time that has enough rows, the earliest first."""
    holder, column = by_column(whole.table, by)
    each, cells = holder.distinct(column, whole.rows)
    timed = np.flatnonzero(~cells.str.lower().isin(MISSING))
    labels = [cell.removesuffix(".0") for cell in cells[timed]]
    rows_at: dict[float, list[int]] = defaultdict(list)
    for i, time in enumerate(times := times_in(labels)):
        rows_at[time].append(i)
    problem = f"{whole.name}: by needs target-value, or else a time course"
    if any(map(math.isnan, times)):
        raise InputError(
            f"{problem}, whose times are numbers or labels such as D0, D2 and D7. "
            f"{by} holds {listing(sorted(labels), 30)}."
        )
    whole = whole.keeping(whole.rows[np.isin(each, timed)], f"with no {by}", notes)
    each = np.searchsorted(timed, each[np.isin(each, timed)])
    counts = np.bincount(each, minlength=len(labels))
    sized = {time: counts[rows_at[time]].sum() for time in sorted(rows_at)}
    kept = {time: labels[rows_at[time][0]] for time in sized if sized[time] >= MIN_ROWS}
    if len(kept) < FEWEST_TIMES:
        present = [f"{labels[rows_at[time][0]]} ({n:,})" for time, n in sized.items()]
        raise InputError(
            f"{problem} of {FEWEST_TIMES} times with {MIN_ROWS} rows each. "
            f"{by} holds {listing(present, 30)}."
        )
    if few := [labels[rows_at[time][0]] for time in sized if time not in kept]:
        notes.append(f"{whole.name}: left out {by} = {listing(few)}, with under {MIN_ROWS} rows.")
    sides = [
        _part(whole, whole.rows[np.isin(each, rows_at[time])], f"where {by} = {label}")
        for time, label in kept.items()
    ]
    return Timeline(by, tuple(kept.values()), tuple(kept)), sides


def by_class(
    timeline: Timeline, sides: list[Side], told: Condition, notes: list[str]
) -> tuple[Timeline, list[Side]]:
    """Each time's rows, class by class."""
    name = told.columns[0].name
    if not told.is_class:
        raise InputError(
            f"A time course pairs rows within their class, so its condition must be one column of "
            f"classes. If {name} is one, set kinds to '{name}=class'."
        )
    sides = [side.keeping(told.with_class(side.rows), "with no class", notes) for side in sides]
    classes, labels = told.classes(np.concatenate([side.rows for side in sides]), notes)
    own = np.split(labels, np.cumsum([len(side.rows) for side in sides[:-1]]))
    parts = [
        _part(side, side.rows[of_rows == i], f"and {name} = {label}")
        for side, of_rows in zip(sides, own, strict=True)
        for i, label in enumerate(classes)
    ]
    for part in (part for part in parts if len(part.rows) < MIN_ROWS):
        raise InputError(
            f"{part.name} has {len(part.rows)} rows. A course pairs rows within their class, so "
            f"each class needs {MIN_ROWS} at every time."
        )
    return replace(timeline, classes=classes), parts


def restating_time(sides: list[Floats]) -> list[int]:
    """The columns that are constant on each side but not on all, as hours are beside days."""
    constant = np.all([(own == own[0]).all(axis=0) for own in sides], axis=0)
    return np.flatnonzero(
        constant & np.ptp([own[0] for own in sides], axis=0).astype(bool)
    ).tolist()


def describe_course(timeline: Timeline, sides: list[Side], group: str | None) -> str:
    counts = np.reshape([len(side.rows) for side in sides], (len(timeline.times), -1)).sum(1)
    sized = [f"{label} ({n:,} rows)" for label, n in zip(timeline.labels, counts, strict=True)]
    together = f" Rows with the same {group} stay in one part." if group else ""
    return (
        f"A time course: {timeline.name} = {listing(sized)}. Each method trains one flow through "
        f"all times, and one more without each inner time, to be tested there.{together}"
    )


def _part(side: Side, rows: Rows, which: str) -> Side:
    return Side(side.table, rows, f"{side.name} {which}")
