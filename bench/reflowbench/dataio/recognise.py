"""Tell from its cells what a column holds: numbers, categories, dates, IDs or free text."""

import re

import numpy as np
import pandas as pd

from reflowbench.dataio.column import Column
from reflowbench.dataio.dates import Dates
from reflowbench.dataio.table import FEW_VALUES, MISSING, Floats, Rows, Table, is_whole
from reflowbench.dataio.transforms import COMMON

REAL, CLASS = KINDS = ("real", "class")
ROW_INDEX = re.compile(r"Unnamed: 0(\.\d+)?|level_0|__index_level_\d+__")
ID_WORDS = ("id", "uuid", "guid", "barcode")
# With fewer values, a column that is named like an ID is a category.
FEWEST_IDS = 10
# 3 kg, 12 %, $3, (4) and 1,234.5 are measurements, which must not pass for labels.
DRESSED_NUMBER = re.compile(
    r"[-+−$€£(<>'\s]*(?:\d{1,3}(?:[,.'’\s]\d{3})+|\d+)(?:[.,]\d+)?(?:[eE][-+]?\d+)?\s?([^\d-]{0,8})"
)
VECTOR = re.compile(r"\[[-\s]*\d")
FIRST_YEAR, LAST_YEAR = 1600, 2100
SOME = 2000


def recognise(table: Table, column: int, rows: Rows, kind: str | None = None) -> Column:
    """The column, not yet fitted. `kind` is the user's word on it."""
    name, values = table.names[column], table.numbers[:, column][rows]
    if kind == CLASS or (kind is None and _are_codes(table, column, rows, values)):
        return _with_labels(table, column, rows)
    if kind == REAL:
        return Column(name)
    finite = np.isfinite(values)
    if finite.any() and (dates := _compact_dates(table, column, rows[finite], values[finite])):
        return Column(name, dates=dates)
    if finite.all() or column in table.wordless:
        return Column(name)
    each, cells = table.distinct(column, rows[~finite])
    said = ~cells.str.lower().isin(MISSING)
    words, counts = cells[said], np.bincount(each)[said]
    if not len(words):
        return Column(name)
    varied = len(words) + len(pd.unique(values[finite][:SOME])) > FEW_VALUES
    if dates := Dates.of_type(table.cells(column).dtype, words) or (
        Dates.of_text(words) if varied else None
    ):
        return Column(name, dates=dates)
    # A word among numbers is a faulty cell, which reading names, unless all are a few labels.
    if finite.sum() > counts.sum():
        faulty = varied or counts.min() < COMMON
    else:
        units = [match[1] for word in words[:SOME] if (match := DRESSED_NUMBER.fullmatch(word))]
        faulty = varied and len(units) == len(words[:SOME]) and len(set(units)) <= 2
    return Column(name) if faulty or VECTOR.match(words[0]) else _with_labels(table, column, rows)


def is_named_id(table: Table, column: int, rows: Rows) -> bool:
    """Whether a name such as patient_id heads many labels or whole numbers."""
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+", table.names[column])
    if not words or words[-1].lower() not in ID_WORDS:
        return False
    values = table.numbers[:, column][rows]
    fractions = not is_whole(values[np.isfinite(values)]) and np.isfinite(values).mean() > 0.5
    return not fractions and len(table.distinct(column, rows)[1]) >= FEWEST_IDS


def why_left_out(table: Table, column: int, rows: Rows, found: Column) -> str | None:
    """What the column holds, if that is nothing to learn."""
    if found.labels:
        each, cells = table.distinct(column, rows)
        counts = np.bincount(each)[cells != ""]
        if 2 * counts[counts < COMMON].sum() > counts.sum():
            return "IDs or free text"
    values = table.numbers[:, column][rows]
    if ROW_INDEX.fullmatch(found.name) or _counts_rows(table, column, values):
        return "row numbers or IDs"
    if found.name.startswith("Unnamed: ") and found.kind == REAL and np.isnan(values).all():
        return "no name and no values"
    return "IDs" if is_named_id(table, column, rows) else None


def _with_labels(table: Table, column: int, rows: Rows) -> Column:
    return Column(table.names[column], labels=tuple(table.distinct(column, rows)[1].sort_values()))


def _are_codes(table: Table, column: int, rows: Rows, values: Floats) -> bool:
    """Whether numbers are typed as categories, or written with leading zeros, as 007 is."""
    some = np.arange(0, len(rows), len(rows) // SOME + 1)
    some = some[np.isfinite(values[some])]
    if not len(some) or not is_whole(values[some]):
        return False
    cells = table.cells(column)
    if cells.dtype.kind in "iuf" or isinstance(cells.dtype, pd.CategoricalDtype):
        return cells.dtype.kind == "O"
    return bool(table.distinct(column, rows[some])[1].str.fullmatch(r"0\d+").any())


def _compact_dates(table: Table, column: int, rows: Rows, values: Floats) -> Dates | None:
    """Numbers such as 20240131, of which a few in a hundred would be dates by chance."""
    if not (table.named and ((values > FIRST_YEAR * 1e4) & (values < LAST_YEAR * 1e4)).all()):
        return None
    cells = table.distinct(column, rows)[1]
    dates = Dates.of_text(cells) if len(cells) > FEW_VALUES else None
    return dates if dates and np.isfinite(dates.read(cells)).all() else None


def _counts_rows(table: Table, column: int, values: Floats) -> bool:
    """Whether the values are a counter, perhaps filtered or shuffled. Years are none."""
    if not all(is_whole(x) and 2 < len(pd.unique(x)) == len(x) for x in (values[:100], values)):
        return False
    if values.min() >= FIRST_YEAR and values.max() <= LAST_YEAR:
        return False
    # n measurements spread over this range would repeat about n² / (2 × range) times.
    dense = len(values) ** 2 > 16 * (float(values.max()) - float(values.min()))
    # An index that was saved with no header stands first, before columns that are not like it.
    return dense or (column == 0 and not table.named and not is_whole(table.numbers[:SOME]))
