"""What every format is read into, and how a cell of text becomes a number."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from reflowbench.errors import InputError

Column = NDArray[Any]  # numbers, or objects that are all str
Floats = NDArray[np.float64]
Rows = NDArray[np.intp]

MAX_VALUES = 500_000_000
NUMBER = r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?"
MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none", "inf", "-inf"}


@dataclass(frozen=True)
class Table:
    """Every row and column of one input, before any is chosen."""

    name: str
    columns: dict[str, Column]
    locate: Callable[[int], str]  # a row's position -> "line 12" or "row 11"
    named: bool  # False where the columns are only numbered
    image_shape: tuple[int, ...] | None = None
    decimal: str = "."
    notes: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(next(iter(self.columns.values()), ()))


def check_size(name: str, values: int) -> None:
    if values > MAX_VALUES:
        raise InputError(
            f"{name} holds about {values:,} values (rows × columns); the limit is "
            f"{MAX_VALUES:,}. Save a random subset of the rows, or fewer columns."
        )


def column_names(name: str, header: Sequence[object]) -> list[str]:
    """The header's names, a blank one spelt as pandas spells it."""
    names = [str(cell).strip() or f"Unnamed: {i}" for i, cell in enumerate(header)]
    if repeated := [cell for cell, count in Counter(names).items() if count > 1]:
        raise InputError(f"{name} has several columns named {repeated[0]!r}. Rename them.")
    return names


def numbered_names(count: int) -> list[str]:
    return [f"c{i + 1}" for i in range(count)]


def listing(items: Sequence[object], limit: int = 12) -> str:
    """Items for a message, cut short where there are many."""
    more = f" and {len(items) - limit:,} more" if len(items) > limit else ""
    return ", ".join(map(str, items[:limit])) + more


def from_text(cells: pa.Array, decimal: str) -> Column:
    """Numbers if every cell is one; otherwise the text, so that a message can quote it."""
    cells = pc.utf8_trim_whitespace(cells)
    with suppress(pa.ArrowInvalid):
        return np.array(_with_point(cells, decimal).cast(pa.float64()))
    return np.array(cells, dtype=object)


def to_numbers(column: Column, decimal: str) -> Floats:
    """The column as float64, with NaN for each cell that is not a number."""
    if column.dtype != object:
        return column.astype(np.float64, copy=False)
    cells = pc.replace_substring(_with_point(pa.array(column, pa.string()), decimal), "−", "-")
    valid = pc.match_substring_regex(cells, f"^{NUMBER}$")
    return np.array(pc.if_else(valid, cells, "nan").cast(pa.float64()))


def _with_point(cells: pa.Array, decimal: str) -> pa.Array:
    if decimal == ".":
        return cells
    # Beside decimal commas a point groups thousands: 1.234 must fail, not pass as a fraction.
    return pc.replace_substring(pc.replace_substring(cells, ".", "?"), ",", ".")
