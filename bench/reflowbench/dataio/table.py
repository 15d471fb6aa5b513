"""What every format is read into, and how a cell of text becomes a number."""

from collections import Counter
from collections.abc import Callable, Container, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from reflowbench.errors import InputError, unknown

Floats = NDArray[np.float64]
Rows = NDArray[np.intp]
Mask = NDArray[np.bool_]

MAX_VALUES = 500_000_000
FEW_VALUES = 20
NUMBER = r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?"
MISSING = {"", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "?", "-", "–", "—", "."}


@dataclass(frozen=True, eq=False)
class Table:
    """Every row and column of one input, before any is chosen."""

    name: str
    names: list[str]
    numbers: NDArray[Any]  # (rows, columns), NaN where a cell is no number
    cells: Callable[[int], pd.Series]  # a column as it was written
    locate: Callable[[int], str]  # a row's position -> "line 12" or "row 11"
    named: bool  # False where the columns are only numbered
    image_shape: tuple[int, ...] | None = None
    decimal: str = "."
    notes: tuple[str, ...] = ()
    beside: Mapping[str, Callable[[], "Table"]] = field(default_factory=dict)  # an .npz's others
    annotations: "Table | None" = None  # an .h5ad's obs: columns that are never features
    # The columns known to hold only numbers and gaps. Asking each of thousands takes long.
    wordless: Container[int] = ()

    def __len__(self) -> int:
        return len(self.numbers)

    @cached_property
    def position(self) -> dict[str, int]:
        return {name: j for j, name in enumerate(self.names)}

    def text(self, column: int, rows: Rows) -> NDArray[Any]:
        """Cells as strings, a missing one empty."""
        each, cells = self.distinct(column, rows)
        return cells.to_numpy(object)[each]

    def distinct(self, column: int, rows: Rows) -> tuple[Rows, pd.Index]:
        """Each row's position among the column's different cells, and those as `text` has them."""
        each, cells = pd.factorize(as_text(self.cells(column).iloc[rows]))
        merged, cells = pd.factorize(cells.str.strip())
        return merged[each], cells

    def values(self, rows: Rows, columns: Sequence[int]) -> Floats:
        return self.numbers[rows[:, None], columns].astype(np.float64, copy=False)

    def has(self, name: str) -> bool:
        noted = self.annotations is not None and self.annotations.has(name)
        return noted or name in self.position or name in self.beside

    def find(self, names: Sequence[str], option: str) -> tuple["Table", list[int]]:
        """The named columns, or all columns of the named array, row for row with this table."""
        if len(names) == 1 and names[0] in self.beside:
            return self.aligned(self.beside[names[0]]())
        if self.annotations is not None and not self.position.keys() >= set(names):
            return self.annotations.find(names, option)
        for name in names:
            if name not in self.position:
                raise unknown(
                    f"column of {self.name} in {option}:", name, [*self.names, *self.beside]
                )
        return self, [self.position[name] for name in names]

    def aligned(self, other: "Table") -> tuple["Table", list[int]]:
        if len(other) != len(self):
            raise InputError(
                f"{other.name} has {len(other):,} rows, but {self.name} has {len(self):,}."
            )
        return other, list(range(len(other.names)))


def as_text(cells: pd.Series) -> pd.Series:
    return cells.astype(str).where(cells.notna(), "")


def check_size(name: str, values: int) -> None:
    if values > MAX_VALUES:
        raise InputError(
            f"{name} holds about {values:,} values (rows × columns); the limit is "
            f"{MAX_VALUES:,}. Save a random subset of the rows, or fewer columns."
        )


def column_names(name: str, header: Sequence[object]) -> list[str]:
    """The header's names, a blank one spelt as pandas spells it."""
    names = [" ".join(str(cell).splitlines()).strip() for cell in header]
    names = [cell or f"Unnamed: {i}" for i, cell in enumerate(names)]
    if repeated := [cell for cell, count in Counter(names).items() if count > 1]:
        raise InputError(f"{name} has several columns named {repeated[0]!r}. Rename them.")
    return names


def numbered_names(count: int) -> list[str]:
    return [f"c{i + 1}" for i in range(count)]


def split_names(option: str | None, tables: Sequence[Table]) -> list[str]:
    """The names in a comma-separated option, where a column's own name may hold commas."""
    pieces, names = (option or "").split(","), []
    commas = max(name.count(",") for table in tables for name in ["", *table.names])
    while pieces:
        runs = {n: ",".join(pieces[:n]).strip() for n in range(commas + 1, 0, -1)}
        length = next((n for n, run in runs.items() if any(t.has(run) for t in tables)), 1)
        names.append(runs[length])
        del pieces[:length]
    return list(dict.fromkeys(filter(None, names)))


def listing(items: Sequence[object], limit: int = 12) -> str:
    """Items for a message, cut short where there are many."""
    more = f" and {len(items) - limit:,} more" if len(items) > limit else ""
    return ", ".join(map(str, items[:limit])) + more


def is_whole(values: Floats) -> bool:
    return bool(((values == np.rint(values)) & (abs(values) < 2**64)).all())


def are_gaps(cells: pa.Array | pa.ChunkedArray) -> Mask:
    distinct = pc.unique(cells)
    missing = pc.is_in(pc.utf8_lower(pc.utf8_trim_whitespace(distinct)), pa.array(MISSING))
    return np.asarray(pc.is_in(cells, distinct.filter(missing)))


def to_numbers(cells: pa.Array | pa.ChunkedArray, decimal: str) -> Floats:
    """Text as float64, with NaN for each cell that is not a number."""
    if decimal == ",":
        # Beside decimal commas a point groups thousands: 1.234 must fail, not pass as a fraction.
        cells = pc.replace_substring(pc.replace_substring(cells, ".", "?"), ",", ".")
    with suppress(pa.ArrowInvalid):
        cells[:64].cast(pa.float64())  # Arrow words an error for every cell of text, which is slow
        return np.asarray(cells.cast(pa.float64()))
    distinct = pc.unique(cells)
    plain = pc.replace_substring(pc.utf8_trim_whitespace(distinct), "−", "-")
    valid = pc.match_substring_regex(plain, f"^{NUMBER}$")
    numbers = pc.if_else(valid, plain, "nan").cast(pa.float64())
    return np.asarray(numbers.take(pc.index_in(cells, distinct)))
