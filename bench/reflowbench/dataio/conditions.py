"""Read what each of the target's rows is conditioned on: a class, or a vector of numbers."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from reflowbench.dataio import suspects
from reflowbench.dataio.codec import Codec
from reflowbench.dataio.fitting import fit_columns
from reflowbench.dataio.kinds import CLASS
from reflowbench.dataio.maps import Maps
from reflowbench.dataio.read import from_frame, spread_out
from reflowbench.dataio.rows import missing_rows
from reflowbench.dataio.table import FEW_VALUES, Rows, Table, is_whole, listing, split_names
from reflowbench.errors import InputError


@dataclass(frozen=True, eq=False)
class Condition:
    table: Table  # row for row with the target's
    columns: list[int]
    is_class: bool

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self.table.names[j] for j in self.columns)

    def missing(self, rows: Rows) -> NDArray[np.bool_]:
        # NA may be a label, so among words only an empty cell is missing.
        if self.is_class and suspects.why_text(self.table, self.columns[0], rows):
            return self.table.text(self.columns[0], rows) == ""
        if self.is_class:
            return np.isin(self.table.text(self.columns[0], rows), ["", "NA", "nan", "NaN"])
        return missing_rows(self.table, rows, self.columns, tolerate=True)

    def classes(self, rows: Rows) -> tuple[tuple[str, ...], NDArray[np.int64]]:
        """The labels as written, numbers in their order before words, and each row's class."""
        cells = self.table.text(self.columns[0], rows)
        numbers = self.table.values(rows, self.columns)[:, 0]
        if is_whole(numbers):  # 3.0 is the class 3
            cells = pd.Series(cells).str.replace(r"[.,]0+$", "", regex=True).to_numpy(object)
        labels, first, each = np.unique(cells.astype(str), return_index=True, return_inverse=True)
        order = np.argsort(numbers[first], kind="stable")
        return tuple(labels[order].tolist()), np.argsort(order)[each].astype(np.int64)


def find_condition(table: Table, condition: Any) -> tuple[Table, list[int]]:
    if isinstance(condition, str):
        if not (names := split_names(condition, [table])):
            raise InputError("condition is empty: name a column.")
        return table.find(names, "condition")
    if isinstance(condition, pd.Series) and condition.name is not None:
        condition = condition.to_frame()
    if not isinstance(condition, pd.DataFrame):
        condition = spread_out("condition", np.asarray(condition))
    return table.aligned(from_frame("the condition", condition))


def read_condition(
    table: Table, columns: list[int], rows: Rows, chosen: dict[str, str]
) -> Condition:
    kind = chosen.get(table.names[columns[0]])
    if len(columns) > 1 or kind:
        return Condition(table, columns, len(columns) == 1 and kind == CLASS)
    numbers = table.values(rows, columns)[:, 0]
    numbers = numbers[np.isfinite(numbers)]
    few_whole = is_whole(numbers) and len(np.unique(numbers)) <= FEW_VALUES
    return Condition(table, columns, few_whole or bool(suspects.why_text(table, columns[0], rows)))


def with_vector(codec: Codec, names: tuple[str, ...], train: NDArray[np.float64]) -> Codec:
    """The codec with a standardisation of the condition, fitted to its training rows."""
    fitted = fit_columns(train, names, {"*": "real"}, standardise=True)[1]
    maps = Maps.of(
        len(names), centre=fitted.centre, scale=fitted.scale, fence=fitted.fence, slope=fitted.slope
    )
    return replace(codec, condition_columns=names, condition_maps=maps)


def describe_classes(name: str, labels: tuple[str, ...], classes: NDArray[np.int64]) -> list[str]:
    counts = np.bincount(classes)
    if len(labels) > max(FEW_VALUES, len(classes) // 2):
        raise InputError(
            f"The condition {name} has {len(labels):,} values in {len(classes):,} rows, as an ID "
            "has. Name a column of classes, or of numbers."
        )
    sized = [f"{label} ({count:,})" for label, count in zip(labels, counts, strict=True)]
    notes = [f"Condition: {name}, with {len(labels):,} classes: {listing(sized)}."]
    if rare := [label for label, count in zip(labels, counts, strict=True) if count < 10]:
        notes.append(f"Classes with under 10 rows are barely learned or scored: {listing(rare)}.")
    return notes
