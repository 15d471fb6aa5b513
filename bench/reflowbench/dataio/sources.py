"""Read a user's rows to move through a trained flow."""

import os
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from reflowbench.dataio.codec import Codec, Points
from reflowbench.dataio.conditions import encode_condition, encode_vectors
from reflowbench.dataio.h5ad import ENDING
from reflowbench.dataio.images import ImageShape
from reflowbench.dataio.read import Data, read_rows
from reflowbench.dataio.recognise import recognise, why_left_out
from reflowbench.dataio.rows import pick
from reflowbench.dataio.table import Floats, Mask, Rows, Table, listing
from reflowbench.errors import InputError


class Sources(NamedTuple):
    points: Points  # (n, d), in the file's order
    carried: pd.DataFrame  # the other columns, as written
    condition: NDArray[Any] | None
    strange: Mask  # the rows that are like none that the flow has seen
    notes: tuple[str, ...]


def read_sources(
    data: Data,
    codec: Codec,
    *,
    by: str | None = None,
    source_value: object = None,
    spread: bool = True,
    h5ad_array: str | None = None,
    **layout: Any,
) -> Sources:
    """Columns are matched to the codec's by name, or by position where one side has no names.

    `h5ad_array` is the one to take from an .h5ad file, unless `layout` names an array.
    """
    if isinstance(data, str | os.PathLike) and os.fspath(data).lower().endswith(ENDING):
        layout.setdefault("array", h5ad_array)
    aside, image = [by, *_condition_arrays(codec)], ImageShape.of(codec.shape)
    # A folder's pictures are brought to the flow's size, as they were for training.
    is_folder = isinstance(data, str | os.PathLike) and os.path.isdir(os.path.expanduser(data))
    size = image.height if is_folder and image and image.height == image.width else None
    notes: list[str] = []
    table, rows = read_rows(data, "source", notes, aside=aside, size=size, **layout)
    if by is not None and source_value is not None and table.has(by):
        total, rows = len(rows), pick(table, rows, by, source_value, "source-value")
        notes.append(f"Took the {len(rows):,} of {total:,} rows where {by} = {source_value}.")

    positions = _match(table, rows, codec, {by, *codec.condition_names}, notes)
    raw, strange = _read(table, rows, codec, positions, notes)
    condition = _condition(table, rows, codec)
    used = {table.names[j] for j in positions.values()}
    used |= set(codec.condition_names if condition is not None else ())
    holders = [table] if table.annotations is None else [table.annotations]
    holders += [table.find([by], "by")[0]] if by and by in table.beside else []
    carried = {
        name: holder.cells(j).iloc[rows].reset_index(drop=True)
        for holder in holders
        for j, name in enumerate(holder.names)
        if name not in used
    }
    frame = pd.DataFrame(carried, index=pd.RangeIndex(len(rows)))
    points = codec.encode(raw.reshape(-1, *codec.shape), spread)
    return Sources(points, frame, condition, strange, tuple(notes))


def _read(
    table: Table, rows: Rows, codec: Codec, positions: dict[str, int], notes: list[str]
) -> tuple[Floats, Mask]:
    raw, known = np.zeros((len(rows), len(codec.names))), np.ones(len(rows), bool)
    cells = []
    for i, (name, column) in enumerate(codec.by_name.items()):
        if column.transform.width:
            raw[:, i] = column.read(table, j := positions[name], rows)
            unlike = ~column.transform.knows(raw[:, i])
            cells += [(row, j) for row in rows[unlike & known][:10]]
            known &= ~unlike
    if cells:
        named = [
            f"{table.locate(int(row))} ({table.names[j]} = {table.text(j, row[None])[0]!r})"
            for row, j in sorted(cells)[:10]
        ]
        notes.append(
            f"{table.name}: the flow has seen nothing like {(~known).sum():,} of {len(rows):,} "
            f"rows, such as {listing(named)}."
        )
    return raw, ~known


def _match(
    table: Table, rows: Rows, codec: Codec, reserved: set[str | None], notes: list[str]
) -> dict[str, int]:
    """Where the table holds each of the codec's columns. It may lack a constant one."""
    if table.image_shape and table.image_shape != codec.shape:
        raise InputError(
            f"A sample has shape {table.image_shape} in {table.name}, but the flow was trained on "
            f"shape {codec.shape}."
        )
    needed = [name for name, column in codec.by_name.items() if column.transform.width]
    absent = [name for name in needed if name not in table.position]
    by_name = {name: table.position[name] for name in codec.names if name in table.position}
    if table.named and not absent:
        return by_name
    numbered = all(name.removeprefix("c").isdecimal() for name in codec.names)
    if table.named and not numbered:
        raise InputError(
            f"{table.name} lacks {listing(absent)}, which the flow was trained on. It has "
            f"{listing(table.names)}."
        )
    usable = np.isfinite(table.numbers[rows]).any(axis=0) | codec.holds_text
    free = [j for j, name in enumerate(table.names) if usable[j] and name not in reserved]
    if len(free) > len(codec.names):
        free = [j for j in free if not why_left_out(table, j, rows, recognise(table, j, rows))]
    if len(free) == len(codec.names):
        notes.append(f"Matched the columns of {table.name} to the flow's by position.")
        return dict(zip(codec.names, free, strict=True))
    if not absent:
        notes.append(f"Took the columns {listing(codec.names)} of {table.name}, as in training.")
        return by_name
    raise InputError(
        f"{table.name} has {len(free):,} columns of measurements, but the flow was trained on "
        f"{len(codec.names):,}: {listing(codec.names)}."
    )


def _condition_arrays(codec: Codec) -> list[str]:
    """What an .npz may call the condition: its one column, or the stem of dose_1, dose_2."""
    names = codec.condition_names
    return [name.removesuffix("_1") if len(names) > 1 else name for name in names[:1]]


def _condition(table: Table, rows: Rows, codec: Codec) -> NDArray[Any] | None:
    names = [name for name in _condition_arrays(codec) if name in table.beside]
    if not names and not any(map(table.has, codec.condition_names)):
        return None
    holder, columns = table.find(names or codec.condition_names, "condition")
    if codec.condition:
        return encode_vectors(codec.condition, holder, columns, rows)
    return encode_condition(codec, holder.text(columns[0], rows))
