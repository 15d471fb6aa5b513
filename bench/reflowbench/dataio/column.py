"""One column: how its cells are read as numbers, encoded, and written again."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from reflowbench.dataio.dates import Dates
from reflowbench.dataio.numbers import Numbers, Ranks, Scale
from reflowbench.dataio.table import MISSING, Floats, Rows, Table
from reflowbench.dataio.transforms import COMMON, Constant, Gaps, OneHot, Transform
from reflowbench.errors import InputError

Space = Literal["ranks", "distances"]
MOST_LABELS = 500
# Few knots make a condition's map smooth, so that the flow need not learn its wiggles.
CONDITION_KNOTS = 32


@dataclass(frozen=True, eq=False)
class Column:
    """Its values are numbers with NaN for a gap, indices into `labels`, or dates as numbers."""

    name: str
    transform: Transform = field(default_factory=Scale)
    labels: tuple[str, ...] = ()
    dates: Dates | None = None

    @property
    def kind(self) -> str:
        return "class" if self.labels else "date" if self.dates else "real"

    @property
    def numbers(self) -> Numbers | None:
        """The map of its numbers, unless it has none or they are all equal."""
        own = self.transform.present if isinstance(self.transform, Gaps) else self.transform
        return own if isinstance(own, Numbers) else None

    def read(self, table: Table, column: int, rows: Rows) -> Floats:
        """A label that is not among `labels` is -1."""
        if self.labels:
            each, cells = table.distinct(column, rows)
            return pd.Index(self.labels).get_indexer(cells)[each].astype(np.float64)
        if self.dates:
            each, cells = table.distinct(column, rows)
            values = self.dates.read(cells)[each]
        else:
            values = table.numbers[:, column][rows].astype(np.float64, copy=False)
            if column in table.wordless:
                return values
        if len(lacking := rows[~np.isfinite(values)]):
            each, cells = table.distinct(column, lacking)
            if len(faulty := lacking[~cells.str.lower().isin(MISSING)[each]]):
                raise self._fault(table, column, faulty)
        return values

    def fit(self, values: Floats, space: Space, standardise: bool, sampled: bool = True) -> Self:
        """To the values of training rows. A condition is not `sampled`."""
        if self.labels:
            return self._fit_labels(values.astype(np.intp))
        gap = np.isnan(values)
        if len(present := values[~gap]) < COMMON:
            return replace(self, transform=Constant(np.nan))
        transform: Transform
        # 0.1 + 0.2 beside 0.3 is still a constant.
        if np.ptp(present) <= 4 * np.spacing(abs(present).max()):
            transform = Constant(present.min())
        elif space == "distances":
            transform = Scale.fit(present, standardise)
        else:
            transform = (
                Ranks.fit(present) if sampled else Ranks.fit(present, CONDITION_KNOTS, False)
            )
        if gap.sum() >= COMMON:
            transform = Gaps(transform, float(np.median(present)))
        return replace(self, transform=transform)

    def filled(self, values: Floats) -> Floats:
        """Gaps that were too few in training to be learned count as the column's median."""
        if isinstance(self.transform, Numbers) and (gap := np.isnan(values)).any():
            return np.where(gap, self.transform.median, values)
        return values

    def written(self, values: Floats) -> Any:
        """As an array for a DataFrame, of the type that reading the table would give."""
        gap = np.isnan(values)
        if self.labels:
            return _typed(self.labels).take(np.where(gap, -1, values).astype(int), allow_fill=True)
        if self.dates:
            return self.dates.written(values)
        # Paths between whole numbers are not whole.
        whole = (gap | ((values == np.rint(values)) & (abs(values) < 2**53))).all()
        if whole and not (self.numbers and (not self.numbers.grid or self.numbers.grid.decimals)):
            return pd.array(values, "Int64") if gap.any() else values.astype(np.int64)
        return values

    def _fit_labels(self, indices: Rows) -> Self:
        counts = np.bincount(indices, minlength=len(self.labels))
        common = counts >= COMMON
        if common.sum() > MOST_LABELS:
            raise InputError(
                f"Column {self.name} has {common.sum():,} categories, and the limit is "
                f"{MOST_LABELS}. If it is an ID, name it in group. Otherwise merge its rare "
                "categories, or name it in drop."
            )
        labels = tuple(label for label, kept in zip(self.labels, common, strict=True) if kept)
        shares = counts[common] / counts[common].sum()
        transform = OneHot(shares) if len(labels) > 1 else Constant(0)
        return replace(self, labels=labels or ("",), transform=transform)

    def _fault(self, table: Table, column: int, rows: Rows) -> InputError:
        cell = table.text(column, rows[:1])[0]
        problem = f"{cell[:40]!r} is not a {'date' if self.dates else 'finite number'}"
        if {".", ","} & set(cell) and not self.dates:
            problem += f" (decimal is {table.decimal!r}; units and thousands marks are not read)"
        return InputError(
            f"{table.name}, {table.locate(int(rows[0]))}, column {table.names[column]}: {problem}. "
            f"Mend the {len(rows):,} such cell(s) or name the column in drop. If it holds "
            f"categories, set kinds='{table.names[column]}=class'."
        )


def _typed(labels: tuple[str, ...]) -> Any:
    """Booleans and whole numbers if all labels are written so, and else text. "" is a gap."""
    for dtype, parse in (("bool", "True".__eq__), ("int64", int)):
        try:
            values = [parse(label) for label in labels]
            if tuple(map(str, values)) == labels:
                return pd.Series(values, dtype=dtype).array
        except (ValueError, OverflowError):
            continue
    return pd.Series([label or None for label in labels]).array
