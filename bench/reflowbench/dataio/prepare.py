"""From a user's data to checked, split and encoded arrays. See docs/data-files.md."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from reflowbench.dataio import conditions
from reflowbench.dataio import kinds as column_kinds
from reflowbench.dataio import rows as row_choice
from reflowbench.dataio.codec import Codec, Points
from reflowbench.dataio.codes import without_codes
from reflowbench.dataio.conditions import Condition
from reflowbench.dataio.features import choose_features
from reflowbench.dataio.fitting import fit_codec
from reflowbench.dataio.packed import Packed
from reflowbench.dataio.read import SUBFOLDER, Data, read_rows
from reflowbench.dataio.splitting import Keys, count_without_copies, row_keys, split_rows
from reflowbench.dataio.table import Floats, Rows, Table, listing
from reflowbench.errors import InputError

ROLES = ("target", "source")
VALIDATION = 0.15
MIN_ROWS = 50
MIN_PART_ROWS = 8
SUSPECT_FENCES = 4  # a cell this many times as far out as its column's fence is named
FINE_STEP = 0.02  # pixels whose noise would be under this many sds are not dequantised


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


@dataclass(frozen=True, eq=False)
class _Side:
    """The complete rows of the target or the source, split but still in the user's units."""

    table: Table
    rows: Rows
    columns: list[int]
    values: NDArray[Any]  # float64, but pictures keep their own type
    keys: Keys
    parts: tuple[Rows, Rows, Rows]  # positions in `rows`


def prepare(
    target: Data,
    source: Data | None = None,
    *,
    columns: str | None = None,
    drop: str | None = None,
    by: str | None = None,
    target_value: object = None,
    source_value: object = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    header: bool | None = None,
    array: str | None = None,
    standardise: bool = True,
    heldout: float = 0.2,
    condition: Any = None,
    kinds: str | None = None,
    transpose: bool = False,
    size: int | None = None,
) -> Prepared:
    """Read, check, split and encode. Raises InputError, naming the file, line and column."""
    if not 0 < heldout < 1 - VALIDATION:
        raise InputError(
            f"heldout is the share of rows held out, between 0 and {1 - VALIDATION}; got {heldout}."
        )
    notes: list[str] = []
    tables = []
    aside = [name for name in (by, condition) if isinstance(name, str)]
    for role, data in zip(ROLES, [target] if source is None else [target, source], strict=False):
        table, rows, remarks = read_rows(
            data,
            role,
            delimiter=delimiter,
            decimal=decimal,
            header=header,
            array=array,
            aside=aside,
            transpose=transpose,
            size=size,
        )
        tables.append((table, rows))
        notes += remarks
    table, all_rows = tables[0]
    picked = _pick_sides(tables, by, (target_value, source_value))

    if table.image_shape and isinstance(condition, str) and condition not in table.beside:
        raise InputError(
            f"{table.name} holds pictures, which have no column {condition}. Their condition is "
            f"{SUBFOLDER!r} for a folder's subfolders, or another array of an .npz."
        )
    reserved = {by: "by"} if by else {}
    held_in = None if condition is None else conditions.find_condition(table, condition)
    condition_names = [held_in[0].names[j] for j in held_in[1]] if held_in else []
    if isinstance(condition, str):
        reserved |= dict.fromkeys(condition_names, "condition")
    features, left_out = choose_features(tables, columns, drop, reserved)
    notes += left_out
    names = [table.names[j] for j in features[0]]
    chosen = column_kinds.parse_kinds(
        kinds, [*([] if table.image_shape else names), *condition_names]
    )
    given = conditions.read_condition(*held_in, picked[0][1], chosen) if held_in else None

    hint = "" if transpose else _transposed_hint(table)
    sides = []
    for i, (own, rows, where) in enumerate(picked):
        own_features = features[min(i, len(features) - 1)]
        rows, coded = without_codes(own, rows, own_features, chosen)
        notes += coded
        side = _split(own, rows, own_features, None if i else given, heldout, where, hint, notes)
        notes.append(_describe_side(ROLES[i], where, side))
        sides.append(side)
    notes += [hint] if hint else []

    train = np.concatenate([side.values[side.parts[0]] for side in sides])
    codec = fit_codec(train, names, table.image_shape, chosen, standardise)
    del train  # gigabytes, at a million rows
    notes += _describe_codec(codec, table)
    encoded = [_encode(side, codec, notes) for side in sides]
    condition_parts = None
    if given:
        codec, condition_parts = _encode_condition(given, sides[0], codec, notes)
        if not table.image_shape:
            _require_classes_in_reach(encoded[0].train, condition_parts.train, codec)

    middle = []
    if by and target_value is not None and source_value is not None:
        ends = picked[1][1], picked[0][1]
        if source is None:
            usable = without_codes(table, all_rows, features[0], chosen)[0]
            middle = _between(sides[0], usable, by, ends, codec)
    if middle:
        sized = [f"{label} ({len(points):,} rows)" for label, _, points in middle]
        notes.append(f"Between source and target: {by} = {listing(sized)}.")
    source_parts = encoded[1] if len(encoded) == 2 else None
    return Prepared(encoded[0], source_parts, condition_parts, tuple(middle), tuple(notes), codec)


def _pick_sides(
    tables: list[tuple[Table, Rows]], by: str | None, values: tuple[object, object]
) -> list[tuple[Table, Rows, str]]:
    """The table, the rows and a name for the target and, if there is one, for the source."""
    if by is None and any(value is not None for value in values):
        raise InputError("target-value and source-value need by, the column that holds them.")
    one_file = len(tables) == 1
    if one_file and values[1] is not None:
        tables = tables * 2
    sides = []
    for role, (table, rows), value in zip(ROLES, tables, values, strict=False):
        # Of two files, `by` may pick rows in just one.
        if by is None or (value is None and not one_file and values != (None, None)):
            sides.append((table, rows, table.name))
        else:
            rows = row_choice.pick(table, rows, by, value, f"{role}-value")
            sides.append((table, rows, f"{table.name} where {by} = {value}"))
    if one_file and len(sides) == 2 and np.array_equal(sides[0][1], sides[1][1]):
        raise InputError(f"target-value and source-value pick the same rows of {sides[0][0].name}.")
    return sides


def _transposed_hint(table: Table) -> str:
    if table.image_shape or len(table.names) <= max(len(table), MIN_ROWS):
        return ""
    return (
        f"{table.name} has more columns ({len(table.names):,}) than rows ({len(table):,}). If its "
        "samples are the columns, set transpose."
    )


def _split(
    table: Table,
    rows: Rows,
    columns: list[int],
    condition: Condition | None,
    heldout: float,
    where: str,
    hint: str,
    notes: list[str],
) -> _Side:
    lacking = np.zeros(len(rows), bool)
    if table.numbers.dtype.kind == "f":
        lacking = row_choice.missing_rows(table, rows, columns, tolerate=True)
    if condition:
        lacking |= condition.missing(rows)
    if lacking.any():
        notes.append(
            f"{where}: left out {lacking.sum():,} row(s) with a missing value, from "
            f"{table.locate(int(rows[lacking][0]))}."
        )
    rows = rows[~lacking]
    values = identity = table.numbers[rows] if table.image_shape else table.values(rows, columns)
    labels = None
    if condition and condition.is_class:
        classes, labels = condition.classes(rows)
        notes += conditions.describe_classes(condition.names[0], classes, labels)
    elif condition:
        identity = np.hstack([values, condition.table.values(rows, condition.columns)])
    needed = max(MIN_ROWS, math.ceil(MIN_PART_ROWS / min(heldout, 1 - heldout - VALIDATION)))
    if (count := count_without_copies(identity)) < needed:
        copies = " without copies" if count < len(rows) else ""
        raise InputError(
            f"{where} has too few rows: {count:,}{copies}, and at least {needed:,} are needed. "
            f"{hint}".strip()
        )
    parts = split_rows(identity, heldout, VALIDATION, labels)
    if min(map(len, parts)) < MIN_PART_ROWS:
        raise InputError(f"{where} has too few rows for so many classes: merge the rare ones.")
    return _Side(table, rows, columns, values, row_keys(identity, labels), parts)


def _describe_side(role: str, where: str, side: _Side) -> str:
    train, validation, heldout = map(len, side.parts)
    return (
        f"{role.title()}: {len(side.rows):,} rows of {where}; {train:,} to train on, "
        f"{validation:,} for validation, {heldout:,} held out."
    )


def _describe_codec(codec: Codec, table: Table) -> list[str]:
    if not codec.dimension:
        raise InputError(f"{table.name} has nothing to learn: its training rows are all equal.")
    if table.image_shape:
        return [f"Using images of shape {codec.shape}, with pixels of the kind {codec.kinds[0]}."]
    names = np.array(codec.columns, dtype=object)
    notes = []
    if constant := np.delete(names, codec.varying).tolist():
        notes.append(f"Left out {listing(constant)}: constant in training, put back in samples.")
    notes.append(f"Using {codec.dimension:,} features: {listing(names[codec.varying].tolist())}.")
    return notes + column_kinds.describe(codec.kinds, codec.columns)


def _encode(side: _Side, codec: Codec, notes: list[str]) -> Parts:
    notes += _suspect_cells(side, codec)
    if side.table.image_shape:
        noisy = codec.maps.noise[0] > FINE_STEP * codec.maps.scale[0]
        return Parts(
            *(Packed(side.values[at], codec, side.keys[at] if noisy else None) for at in side.parts)
        )
    points = _dequantised(side.values, side.keys, codec)
    if not (finite := np.isfinite(points).all(axis=0)).all():
        column = codec.columns[codec.varying[finite.argmin()]]
        raise InputError(f"{side.table.name}, column {column}: beyond float32's range.")
    return Parts(*(points[part] for part in side.parts))


def _dequantised(values: Floats, keys: Keys, codec: Codec) -> Points:
    return codec.encode(values.reshape(len(values), *codec.shape), keys)


def _suspect_cells(side: _Side, codec: Codec) -> list[str]:
    maps = codec.maps
    reach = np.full(len(codec.columns), np.inf)
    reach[codec.varying] = (SUSPECT_FENCES * maps.fence * maps.scale)[codec.varying]
    low, high = maps.centre - reach, maps.centre + reach
    if (side.values.min(axis=0) >= low).all() and (side.values.max(axis=0) <= high).all():
        return []
    far = np.argwhere((side.values < low) | (side.values > high))
    cells = [
        f"{side.table.locate(int(side.rows[i]))}, column {side.table.names[side.columns[j]]} "
        f"({side.values[i, j]:g})"
        for i, j in far[:3]
    ]
    more = f"; and {len(far) - len(cells):,} more" if len(far) > len(cells) else ""
    note = (
        f"{side.table.name}: far from the rest of their column are {'; '.join(cells)}{more}. They "
        "are kept, and set no scale. Empty any that stand for a missing value."
    )
    return [note]


def _encode_condition(
    condition: Condition, side: _Side, codec: Codec, notes: list[str]
) -> tuple[Codec, Parts]:
    encoded: NDArray[Any]
    if condition.is_class:
        labels, encoded = condition.classes(side.rows)
        codec = replace(codec, classes=labels, condition_columns=condition.names)
    else:
        values = condition.table.values(side.rows, condition.columns)
        codec = conditions.with_vector(codec, condition.names, values[side.parts[0]])
        encoded = codec.encode_condition(values)
        notes.append(f"Condition: the numbers in {listing(condition.names)}.")
    return codec, Parts(*(encoded[part] for part in side.parts))


def _require_classes_in_reach(points: Points, labels: NDArray[Any], codec: Codec) -> None:
    """A rare class beyond a column's fence would be compressed, and lose its shape."""
    maps = codec.maps.take(codec.varying)
    far = abs(points - maps.origin) / maps.unit > maps.fence + 1
    for label in np.unique(labels[far.any(axis=1)]) if codec.classes else ():
        share = far[labels == label].mean(axis=0)
        if share.max() > 0.5:
            raise InputError(
                f"The class {codec.classes[label]!r} is rare, and so far from the others in column "
                f"{codec.columns[codec.varying[share.argmax()]]} that its rows pass for stray "
                "values. Give it a flow of its own (by, target-value), or transform the column."
            )


def _between(
    side: _Side, rows: Rows, by: str, ends: tuple[Rows, Rows], codec: Codec
) -> list[tuple[str, float, Points]]:
    found = []
    for label, time, group in row_choice.between(side.table, rows, by, *ends):
        values = side.table.values(group, side.columns)
        values = values[np.isfinite(values).all(axis=1)]
        if len(values) >= 2 * MIN_PART_ROWS:
            keys = row_keys(values)
            found.append((label, time, _dequantised(values, keys, codec)[np.argsort(keys)]))
    return found
