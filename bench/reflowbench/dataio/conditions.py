"""What each of the target's rows is conditioned on: a class, or a vector of encoded columns."""

import csv
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from reflowbench.dataio.codec import Codec
from reflowbench.dataio.column import Column, Space
from reflowbench.dataio.read import from_frame, spread_out
from reflowbench.dataio.recognise import REAL
from reflowbench.dataio.selection import recognise_as
from reflowbench.dataio.table import FEW_VALUES, Floats, Rows, Table, is_whole, listing, split_names
from reflowbench.errors import InputError, unknown

FEW_ROWS = 10
# In widths of the middle half: 10,000 Gaussian values span about 6.
LONG_TAIL = 8


@dataclass(frozen=True, eq=False)
class Condition:
    table: Table  # row for row with the target's
    positions: list[int]
    columns: list[Column]
    is_class: bool

    @classmethod
    def of(cls, table: Table, at: list[int], rows: Rows, kinds: dict[str, str]) -> "Condition":
        columns = [recognise_as(table, j, rows, kinds) for j in at]
        first, numbers = columns[0], table.numbers[:, at[0]][rows]
        numbers = numbers[np.isfinite(numbers)]
        few_whole = is_whole(numbers) and len(np.unique(numbers)) <= FEW_VALUES
        few_whole &= first.kind == REAL and first.name not in kinds
        return cls(table, at, columns, len(at) == 1 and (bool(first.labels) or few_whole))

    def with_class(self, rows: Rows) -> Rows:
        """NA may be a label, so among words only an empty cell is missing."""
        first, j = self.columns[0], self.positions[0]
        if first.labels:
            return rows[self.table.text(j, rows) != ""]
        return rows[~np.isnan(first.read(self.table, j, rows))]

    def classes(self, rows: Rows, notes: list[str]) -> tuple[tuple[str, ...], NDArray[np.int64]]:
        """The labels as written, numbers in their order before words, and each row's class."""
        name, j = self.columns[0].name, self.positions[0]
        cells, numbers = self.table.text(j, rows), self.table.numbers[:, j][rows]
        if is_whole(numbers):  # 3.0 is the class 3
            cells = pd.Series(cells).str.replace(r"[.,]0+$", "", regex=True).to_numpy(object)
        found, first, each = np.unique(cells.astype(str), return_index=True, return_inverse=True)
        order = np.argsort(numbers[first], kind="stable")
        labels, classes = tuple(found[order].tolist()), np.argsort(order)[each].astype(np.int64)
        if len(labels) > max(FEW_VALUES, len(rows) // 2):
            raise InputError(
                f"The condition {name} has {len(labels):,} values in {len(rows):,} rows, as an ID "
                "has. Name a column of classes, or of numbers."
            )
        counts = dict(zip(labels, np.bincount(classes), strict=True))
        sized = [f"{label} ({count:,})" for label, count in counts.items()]
        notes.append(f"Condition: {name}, with {len(labels):,} classes: {listing(sized)}.")
        if rare := [label for label, count in counts.items() if count < FEW_ROWS]:
            notes.append(f"Classes with under {FEW_ROWS} rows are barely learned: {listing(rare)}.")
        return labels, classes

    def read(self, rows: Rows) -> Floats:
        return read_columns(self.columns, self.table, self.positions, rows)

    def fit(self, train: Floats, space: Space | None) -> "Condition":
        """Ranks would bend a plain relation to the target, so only long tails go by them."""
        columns = [
            column.fit(own, space or ("ranks" if _has_long_tail(own) else "distances"), True, False)
            for column, own in zip(self.columns, train.T, strict=True)
        ]
        if not any(column.transform.width for column in columns):
            raise InputError(f"The condition, {listing([c.name for c in columns])}, never varies.")
        return replace(self, columns=columns)


def read_columns(
    columns: Sequence[Column], table: Table, positions: list[int], rows: Rows
) -> Floats:
    values = np.empty((len(rows), len(positions)), order="F")
    for i, (column, j) in enumerate(zip(columns, positions, strict=True)):
        values[:, i] = column.read(table, j, rows)
    return values


def find_condition(table: Table, condition: Any) -> tuple[Table, list[int]]:
    if isinstance(condition, str):
        if not (names := split_names(condition, [table])):
            raise InputError("condition is empty: name a column.")
        return table.find(names, "condition")
    if not isinstance(condition, pd.DataFrame):
        condition = spread_out("condition", np.asarray(condition))
    return table.aligned(from_frame("the condition", condition))


def encode_condition(codec: Codec, values: Any) -> NDArray[Any]:
    """Labels -> int64 (n,), or rows of a vector's columns -> float32 (n, c). One value is n = 1."""
    if codec.classes:
        labels, each = np.unique(np.asarray(values).astype(str).ravel(), return_inverse=True)
        return np.array([_class_of(str(label), codec.classes) for label in labels], np.int64)[each]
    if codec.condition is None:
        raise InputError("The flow was trained without a condition, so it cannot take one.")
    table = from_frame("the condition", _as_frame(values, codec.condition.names))
    return encode_vectors(
        codec.condition, table, list(range(len(table.names))), np.arange(len(table))
    )


def encode_vectors(codec: Codec, table: Table, positions: list[int], rows: Rows) -> NDArray[Any]:
    raw = read_columns(codec.columns, table, positions, rows)
    for column, j, values in zip(codec.columns, positions, raw.T, strict=True):
        if len(strange := rows[~column.transform.knows(values)]):
            known = f" It holds {listing(column.labels)}." if column.labels else ""
            raise InputError(
                f"The flow has seen no condition like {column.name} = "
                f"{table.text(j, strange[:1])[0]!r}.{known}"
            )
    return codec.encode(raw)


def decode_condition(codec: Codec, condition: ArrayLike) -> pd.DataFrame:
    """Class indices or vectors, as the columns that they were in the user's table."""
    if codec.condition is None:
        labels = np.array(codec.classes, object)[np.asarray(condition, np.int64)]
        return pd.DataFrame({codec.condition_names[0]: labels})
    # A value that was asked for need not be one that training rows can have.
    values = codec.condition.decode(condition, exact=False)
    pairs = zip(codec.condition.columns, values.T, strict=True)
    return codec.condition.frame(np.column_stack([_shortest(*pair) for pair in pairs]))


def _shortest(column: Column, values: Floats) -> Floats:
    """With no more digits than their coordinates, in float32, could tell apart."""
    encode, shortest = column.transform.transform, values
    for decimals in range(12, -7, -1) if column.numbers else ():
        rounded = values.round(decimals) + 0.0
        same = np.isclose(encode(rounded), encode(values), rtol=5e-7, atol=5e-7).all(axis=1)
        shortest = np.where(same, rounded, shortest)
    return shortest


def _has_long_tail(values: Floats) -> bool:
    if not len(values := values[~np.isnan(values)]):
        return False
    least, low, high, most = np.quantile(values, [0, 0.25, 0.75, 1])
    return bool(most - least > LONG_TAIL * (high - low))


def _as_frame(values: Any, names: tuple[str, ...]) -> pd.DataFrame:
    if isinstance(values, Mapping):
        values = pd.DataFrame(values, index=[0] if np.ndim([*values.values()]) == 1 else None)
    if isinstance(values, pd.DataFrame) and set(names) <= set(values):
        return values[list(names)]
    given = np.atleast_1d(values if isinstance(values, np.ndarray) else np.array(values, object))
    if len(names) > 1 and given.ndim == 1 and all("," in str(value) for value in given):
        given = np.array([*csv.reader(map(str, given))], object)
    one_each = given.size == len(given) * len(names)
    if not given.size or not (one_each or given.size == len(names)):
        raise InputError(
            f"A condition is {len(names)} value(s), for {listing(names)}; got {str(values)[:60]!r}."
        )
    return pd.DataFrame(given.reshape(-1, len(names)), columns=names)


def _class_of(label: str, classes: tuple[str, ...]) -> int:
    for spelling in (str.strip, _loosely):
        found = [i for i, name in enumerate(classes) if spelling(name) == spelling(label)]
        if len(found) == 1:
            return found[0]
    raise unknown("condition", label, classes)


def _loosely(label: str) -> object:
    """So that 3.0 finds the class 3, and true finds True."""
    try:
        return float(label)
    except ValueError:
        return label.strip().lower()
