"""From a user's data to checked, split and encoded arrays. See docs/data-files.md."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from reflowbench.dataio.codec import Codec, Points
from reflowbench.dataio.column import Column, Space
from reflowbench.dataio.conditions import Condition, find_condition, read_columns
from reflowbench.dataio.course import by_class, by_time, describe_course, restating_time
from reflowbench.dataio.fitting import describe, fit_pixels, fit_table
from reflowbench.dataio.packed import Packed
from reflowbench.dataio.read import SUBFOLDER, Data, read_rows
from reflowbench.dataio.rows import between
from reflowbench.dataio.selection import Selection, parse_kinds
from reflowbench.dataio.sides import (
    MIN_PART_ROWS,
    ROLES,
    Side,
    pick_sides,
    split_sides,
    transposed_hint,
)
from reflowbench.dataio.splitting import row_keys
from reflowbench.dataio.table import Rows, listing
from reflowbench.dataio.timeline import Timeline
from reflowbench.dataio.transforms import COMMON
from reflowbench.errors import InputError

EMPTY_SHARE = 0.005


class Parts(NamedTuple):
    """Arrays, or Packed where they are pictures."""

    train: Any
    validation: Any
    heldout: Any


@dataclass(frozen=True, eq=False)
class Prepared:
    """Float32 (n, d) points in training units, and the way back to the user's."""

    target: Parts
    source: Parts | None
    condition: Parts | None  # row for row with the target: int64 (n,) or float32 (n, c)
    between: tuple[tuple[str, float, Points], ...]  # a value of `by`, its time, and its rows
    notes: tuple[str, ...]
    codec: Codec
    timeline: Timeline | None = None
    course: tuple[
        Parts, ...
    ] = ()  # by time, then by class; the last is `target`, the first `source`


def prepare(
    target: Data,
    source: Data | None = None,
    *,
    columns: str | None = None,
    drop: str | None = None,
    by: str | None = None,
    target_value: object = None,
    source_value: object = None,
    condition: Any = None,
    group: str | None = None,
    kinds: str | None = None,
    space: Space | None = None,
    standardise: bool = True,
    heldout: float = 0.2,
    **layout: Any,
) -> Prepared:
    """Read, check, split and encode. Raises InputError, naming the file, line and column."""
    if not 0 < heldout < 1:
        raise InputError(f"heldout is the share of rows held out, between 0 and 1; got {heldout}.")
    notes: list[str] = []
    aside = [name for name in (by, condition, group) if isinstance(name, str)]
    given = zip(ROLES, [target] if source is None else [target, source], strict=False)
    tables = [read_rows(data, role, notes, aside=aside, **layout) for role, data in given]
    table, all_rows = tables[0]
    timeline = None
    if by and source is None and target_value is None and source_value is None:
        if table.image_shape:
            raise InputError(f"{table.name}: by needs target-value, as pictures make no course.")
        timeline, sides = by_time(Side(table, all_rows, table.name), by, notes)
    else:
        sides = pick_sides(tables, by, (target_value, source_value))
    if table.image_shape and isinstance(condition, str) and condition not in table.beside:
        raise InputError(
            f"{table.name} holds pictures, which have no column {condition}. Their condition is "
            f"{SUBFOLDER!r} for a folder's subfolders, or another array of an .npz."
        )

    held_in = None if condition is None else find_condition(table, condition)
    given_names = [held_in[0].names[j] for j in held_in[1]] if held_in else []
    reserved = {name: option for option, name in (("by", by), ("group", group)) if name}
    reserved |= dict.fromkeys(given_names if isinstance(condition, str) else (), "condition")
    chosen = parse_kinds(kinds, [*table.names, *given_names])
    numbers_only = len(sides) > 1 and space != "ranks"
    selection = Selection.of([t for t, _ in tables], columns, drop, chosen, reserved, numbers_only)
    group = group or selection.repeated_id(table, all_rows)
    told = (
        Condition.of(*held_in, all_rows if timeline else sides[0].rows, chosen) if held_in else None
    )
    if timeline and told:
        (timeline, sides), told = by_class(timeline, sides, told, notes), None
    if told and told.is_class:
        sides[0] = sides[0].keeping(told.with_class(sides[0].rows), "with no class", notes)

    features: list[Column] = []
    positions: list[list[int]] = [[], []]
    if table.image_shape:
        values = [_pixels(side) for side in sides]
    else:
        features, positions = selection.features(tables, notes)
        positions = positions if len(positions) == len(sides) else positions * len(sides)
        read = [_cells(*own, features, notes) for own in zip(sides, positions, strict=True)]
        sides, values = [side for side, _ in read], [own for _, own in read]
    if timeline and (clocks := restating_time(values)):
        names = listing([features[j].name for j in clocks])
        notes.append(f"{table.name}: left out {names}, which only tell(s) the times apart.")
        kept = [j for j in range(len(features)) if j not in clocks]
        features, values = [features[j] for j in kept], [own[:, kept] for own in values]
        positions = [[own[j] for j in kept] for own in positions]
        if not features:
            raise InputError(f"{table.name} has no column to use. {notes[-1]}")
    classes = timeline.classes if timeline else ()
    labels, contents = None, list(values)
    if told and told.is_class:
        classes, labels = told.classes(sides[0].rows, notes)
    elif told:
        contents[0] = np.hstack([values[0], vectors := told.read(sides[0].rows)])
    parts = split_sides(sides, contents, labels, group, heldout)
    if timeline:
        notes.append(describe_course(timeline, sides, group))
    else:
        notes += [_describe_side(*own, group) for own in zip(ROLES, sides, parts, strict=False)]
    notes += filter(None, [transposed_hint(table)])

    train = [own[part[0]] for own, part in zip(values, parts, strict=True)]
    is_table = table.named or any(column.kind != "real" for column in features)
    used = space or ("ranks" if is_table and standardise and len(sides) == 1 else "distances")
    if table.image_shape:
        codec = fit_pixels(np.concatenate(train), table.image_shape, used, standardise)
    else:
        codec = replace(fit_table(features, train, used, standardise), order=tuple(table.names))
    del train, contents  # gigabytes, at a million rows
    notes += describe(codec, features, table.name)
    encoded = [
        _encode(codec, sides[i], positions[i], values[i], parts[i], spread=i == 1 or bool(timeline))
        for i in range(len(sides))
    ]

    if told and not told.is_class:
        told = told.fit(vectors[parts[0][0]], space)
        codec = replace(codec, condition=Codec(tuple(told.columns), (len(given_names),)))
        assert codec.condition
        order = np.concatenate(parts[0])
        labels = np.empty((len(order), codec.condition.dimension), np.float32)
        labels[order] = codec.condition.encode(told.read(sides[0].rows[order]))
        notes.append(f"Condition: {listing(given_names)}.")
    codec = replace(codec, classes=classes, condition_names=tuple(given_names))
    conditions = None if labels is None else Parts(*(labels[part] for part in parts[0]))

    if timeline:
        ends = encoded[-1], encoded[0]
        return Prepared(*ends, None, (), tuple(notes), codec, timeline, tuple(encoded))
    middle = []
    if by and source is None and len(sides) == 2:
        for label, time, rows in between(table, all_rows, by, sides[1].rows, sides[0].rows):
            if len(rows) >= 2 * MIN_PART_ROWS:
                raw = _read(codec, Side(table, rows, label), positions[0])
                middle.append((label, time, codec.encode(raw[np.argsort(row_keys(raw))])))
        sized = [f"{label} ({len(points):,} rows)" for label, _, points in middle]
        notes += [f"Between source and target: {by} = {listing(sized)}."] * bool(middle)
    source_parts = encoded[1] if len(encoded) == 2 else None
    return Prepared(encoded[0], source_parts, conditions, tuple(middle), tuple(notes), codec)


def _pixels(side: Side) -> NDArray[Any]:
    """In their own type."""
    pixels = side.table.numbers[side.rows]
    if pixels.dtype.kind == "f" and not (whole := np.isfinite(pixels).all(axis=1)).all():
        raise InputError(
            f"{side.name}, {side.table.locate(int(side.rows[whole.argmin()]))} has a value that is "
            "not finite. Only samples with one axis can have gaps."
        )
    return pixels


def _cells(
    side: Side, positions: list[int], columns: list[Column], notes: list[str]
) -> tuple[Side, NDArray[Any]]:
    values = read_columns(columns, side.table, positions, side.rows)
    blank = [column.labels.index("") if "" in column.labels else np.nan for column in columns]
    empty = (np.isnan(values) | (values == blank)).all(axis=1)
    # A few empty rows are litter. More of them are gaps, as all of one column's are.
    if len(columns) == 1 or not 0 < empty.sum() <= max(COMMON, EMPTY_SHARE * len(values)):
        return side, values
    return side.keeping(side.rows[~empty], "with no value", notes), values[~empty]


def _read(codec: Codec, side: Side, positions: list[int]) -> NDArray[Any]:
    if side.table.image_shape:
        return _pixels(side).reshape(-1, *codec.shape)
    return read_columns(codec.columns, side.table, positions, side.rows)


def _encode(
    codec: Codec,
    side: Side,
    positions: list[int],
    values: NDArray[Any],
    parts: tuple[Rows, Rows, Rows],
    spread: bool,
) -> Parts:
    if side.table.image_shape:
        return Parts(*(Packed(values[part], codec) for part in parts))
    # Fitting has left out rare labels, which moves the others' indices.
    for i, column in enumerate(codec.columns):
        if column.labels:
            values[:, i] = column.read(side.table, positions[i], side.rows)
    points = codec.encode(values[np.concatenate(parts)], spread)
    if not np.isfinite(points).all():
        largest = codec.names[np.nanargmax(abs(np.nan_to_num(values)).max(axis=0))]
        raise InputError(f"{side.table.name}, column {largest}: beyond float32's range.")
    return Parts(*np.split(points, np.cumsum([len(part) for part in parts[:2]])))


def _describe_side(role: str, side: Side, parts: tuple[Rows, Rows, Rows], group: str | None) -> str:
    train, validation, heldout = map(len, parts)
    together = f" Rows with the same {group} stay in one part." if group else ""
    return (
        f"{role.title()}: {len(side.rows):,} rows of {side.name}; {train:,} to train on, "
        f"{validation:,} for validation, {heldout:,} held out.{together}"
    )
