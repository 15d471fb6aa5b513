"""Read a user's rows to move through a trained flow."""

import os
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from reflowbench.dataio import suspects
from reflowbench.dataio.codec import Codec, Points
from reflowbench.dataio.images import ImageShape
from reflowbench.dataio.read import Data, read_rows
from reflowbench.dataio.rows import missing_rows, pick
from reflowbench.dataio.splitting import row_keys
from reflowbench.dataio.table import Rows, Table, listing
from reflowbench.errors import InputError


class Sources(NamedTuple):
    points: Points  # (n, d), in the file's order
    carried: pd.DataFrame  # the other columns, as written
    condition: NDArray[Any] | None
    notes: tuple[str, ...]


def read_sources(
    data: Data,
    codec: Codec,
    *,
    by: str | None = None,
    source_value: object = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    header: bool | None = None,
    array: str | None = None,
    transpose: bool = False,
) -> Sources:
    """Columns are matched to the codec's by name, or by position where one side has no names."""
    aside, image = [by, *_condition_arrays(codec)], ImageShape.of(codec.shape)
    # A folder's pictures are brought to the flow's size, as they were for training.
    is_folder = isinstance(data, str | os.PathLike) and os.path.isdir(os.path.expanduser(data))
    size = image.height if is_folder and image and image.height == image.width else None
    table, rows, notes = read_rows(
        data,
        "source",
        delimiter=delimiter,
        decimal=decimal,
        header=header,
        array=array,
        aside=aside,
        transpose=transpose,
        size=size,
    )
    if by is not None and source_value is not None and table.has(by):
        total, rows = len(rows), pick(table, rows, by, source_value, "source-value")
        notes.append(f"Took the {len(rows):,} of {total:,} rows where {by} = {source_value}.")

    reserved = {by, *codec.condition_columns}
    columns = _match(table, rows, codec, reserved, notes)
    varying = [columns[codec.columns[j]] for j in codec.varying]
    missing_rows(table, rows, varying, tolerate=False)
    raw = np.zeros((len(rows), len(codec.columns)))
    raw[:, codec.varying] = table.values(rows, varying)
    points = encode_rows(raw.reshape(len(rows), *codec.shape), codec)

    condition = _condition(table, rows, codec)
    used = set(columns.values())
    if condition is not None:
        used |= {table.position.get(name, -1) for name in codec.condition_columns}
    carried = {
        name: table.cells(j).iloc[rows].reset_index(drop=True)
        for j, name in enumerate(table.names)
        if j not in used
    }
    index = pd.RangeIndex(len(rows))
    return Sources(points, pd.DataFrame(carried, index=index), condition, tuple(notes))


def encode_rows(raw: ArrayLike, codec: Codec) -> Points:
    """(n, *shape) dequantised as in training, or else equal rows would all end at one point."""
    rows = np.asarray(raw, np.float64)
    return codec.encode(rows, row_keys(rows) if rows.shape[1:] == codec.shape else None)


def _match(
    table: Table, rows: Rows, codec: Codec, reserved: set[str | None], notes: list[str]
) -> dict[str, int]:
    """Where the table holds each of the codec's columns. It may lack a constant one."""
    if table.image_shape and table.image_shape != codec.shape:
        raise InputError(
            f"A sample has shape {table.image_shape} in {table.name}, but the flow was trained on "
            f"shape {codec.shape}."
        )
    absent = [name for j in codec.varying if (name := codec.columns[j]) not in table.position]
    by_name = {name: table.position[name] for name in codec.columns if name in table.position}
    if table.named and not absent:
        return by_name
    numbered = all(name.removeprefix("c").isdecimal() for name in codec.columns)
    if table.named and not numbered:
        raise InputError(
            f"{table.name} lacks {listing(absent)}, which the flow was trained on. It has "
            f"{listing(table.names)}."
        )
    numeric = np.isfinite(table.numbers[rows]).any(axis=0)
    free = [j for j, name in enumerate(table.names) if numeric[j] and name not in reserved]
    if len(free) > len(codec.columns):
        free = [j for j in free if not suspects.why_not_feature(table, j, rows)]
    if len(free) == len(codec.columns):
        notes.append(f"Matched the columns of {table.name} to the flow's by position.")
        return dict(zip(codec.columns, free, strict=True))
    if not absent:
        notes.append(f"Took the columns {listing(codec.columns)} of {table.name}, as in training.")
        return by_name
    raise InputError(
        f"{table.name} has {len(free):,} columns of measurements, but the flow was trained on "
        f"{len(codec.columns):,}: {listing(codec.columns)}."
    )


def _condition_arrays(codec: Codec) -> list[str]:
    """What an .npz may call the condition: its one column, or the stem of dose_1, dose_2."""
    names = codec.condition_columns
    return [name.removesuffix("_1") if len(names) > 1 else name for name in names[:1]]


def _condition(table: Table, rows: Rows, codec: Codec) -> NDArray[Any] | None:
    names = [name for name in _condition_arrays(codec) if name in table.beside]
    if not names and not any(map(table.has, codec.condition_columns)):
        return None
    holder, columns = table.find(names or codec.condition_columns, "condition")
    if codec.classes:
        return codec.encode_condition(holder.text(columns[0], rows))
    missing_rows(holder, rows, columns, tolerate=False)
    return codec.encode_condition(holder.values(rows, columns))
