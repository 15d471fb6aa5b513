"""Decide which rows of a table are data, and pick rows by the value of a column."""

import re
import warnings

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from reflowbench.dataio.table import MISSING, Floats, Rows, Table, listing, to_numbers
from reflowbench.errors import InputError

FEW_ROWS, FEW_SHARE = 3, 0.05  # at most the larger of these is left out for having no number
SUMMARY_ROWS = 8
LONGEST_SHEET = 100_000  # below more rows than this, only a label marks a summary
SUMMARY_WORDS = re.compile(r"((grand|sub) ?)?totals?|sum|summe|gesamt|mean|average|avg|median")
# Max and SD are also a person and a state, so these count only beside another summary.
STATISTIC_WORDS = re.compile(
    r"min(imum)?|max(imum)?|count|n|s\.?d|std?\.? ?(dev)?|standard \w+|sem?|var(iance)?|\d\d%"
)


def data_rows(table: Table) -> tuple[Rows, list[str]]:
    """The rows that are samples, and notes on the others: units, repeated headers and totals."""
    if not len(table):
        raise InputError(f"{table.name} has too few rows: it is empty.")
    rows = np.arange(len(table))
    if table.image_shape or table.annotations is not None:
        return rows, []
    finite = np.isfinite(table.numbers)
    numeric = np.flatnonzero(2 * finite.sum(axis=0) >= len(table))
    if not len(numeric):
        return rows, []
    bare = rows[~finite[:, numeric].any(axis=1)]
    if len(numeric) == 1:  # a word in the only column of numbers is a faulty cell, or a label
        bare = bare[(bare == 0) & (len(bare) == 1)]
    if len(bare) > _few(len(rows)):
        bare = bare[:0]
    # Without a word in place of a number, a row is a sample with missing cells.
    cells = np.column_stack([table.text(j, bare) for j in numeric[:32]])
    bare = bare[np.array([any(cell.lower() not in MISSING for cell in row) for row in cells], bool)]
    rows = np.delete(rows, bare)
    end = len(rows) - _summary_length(table, rows, numeric)
    notes = [
        f"{table.name}: left out {len(found):,} row(s) {what}, from {table.locate(int(found[0]))}."
        for found, what in ((bare, "with no number"), (rows[end:], "of totals or other summaries"))
        if len(found)
    ]
    return rows[:end], notes


def _summary_length(table: Table, rows: Rows, numeric: Rows) -> int:
    """How many of the last rows are called summaries, or are the statistics of the rows above."""
    tail = rows[len(rows) - min(SUMMARY_ROWS, len(rows) // 2) :]
    certain, called = np.zeros((2, len(tail)), bool)
    for j in np.flatnonzero(np.isnan(table.numbers[tail]).any(axis=0))[:3]:
        for i, cell in enumerate(table.text(j, tail)):
            word = cell.lower().rstrip(":.")
            sure = SUMMARY_WORDS.fullmatch(word)
            if (sure or STATISTIC_WORDS.fullmatch(word)) and (
                table.text(j, rows) == cell
            ).sum() == 1:
                called[i], certain[i] = True, bool(sure)
    # Summed by columns.
    values = np.asfortranarray(table.values(rows[-LONGEST_SHEET:], list(numeric[:32])))
    for length in range(len(tail), 0, -1):
        proven = certain[-length:]
        if len(rows) <= LONGEST_SHEET:
            proven = proven | _are_statistics(values[-length:], values[:-length])
        if proven.any() and (proven | called[-length:]).all():
            return length
    return 0


def _are_statistics(rows: Floats, above: Floats) -> NDArray[np.bool_]:
    """Which rows are the sum, the mean or the standard deviation of those above, as rounded."""
    with warnings.catch_warnings(action="ignore"):  # columns may be empty, or overflow
        total, mean = np.nansum(above, axis=0), np.nanmean(above, axis=0)
        deviation = np.nanstd(above, axis=0, ddof=1)
        slack = 0.01 * np.nanmean(abs(above - mean), axis=0)
        beyond = abs(rows) > 2 * np.nanmax(abs(above), axis=0)
        row_numbers = rows == above[-1] + 1 + np.arange(len(rows))[:, None]
        compared = np.isfinite(rows) & (deviation > 0) & ~row_numbers
        matches = [
            ((abs(rows - statistic) <= slack + share * abs(statistic)) | ~compared).all(axis=1)
            for statistic, share in ((total, 1e-3), (mean, 0), (deviation, 0))
        ]
    # In one column, an ordinary row may match by chance.
    return np.any(matches, axis=0) & ((compared.sum(axis=1) > 1) | (beyond & compared).any(axis=1))


def pick(table: Table, rows: Rows, by: str, value: object, option: str) -> Rows:
    """The rows whose `by` column holds `value`, compared as a number where it is one."""
    holder, column = by_column(table, by)
    cells, numbers = holder.text(column, rows), holder.values(rows, [column])[:, 0]
    text, number = str(value).strip(), as_number(value)
    matches = (cells == text) | (numbers == number)
    if value is None or not matches.any():
        order = np.argsort(numbers, kind="stable")
        present = [cell.removesuffix(".0") for cell in dict.fromkeys(cells[order])]
        problem = f"by needs {option}" if value is None else f"no row has {by} = {text} ({option})"
        raise InputError(f"{table.name}: {problem}. {by} holds {listing(present, 30)}.")
    return rows[matches]


def between(
    table: Table, rows: Rows, by: str, source: Rows, target: Rows
) -> list[tuple[str, float, Rows]]:
    """Each value of `by` strictly between the two sides': its label, its time and its rows."""
    holder, column = by_column(table, by)
    numbers = holder.numbers[:, column].astype(np.float64)
    if np.isnan(numbers[source[0]]):  # as in D2, or 2 h
        each, cells = holder.distinct(column, np.arange(len(holder)))
        parts = cells.str.extract(r"^(\D*?)(-?\d+(?:\.\d+)?)(\D*)$")
        units = parts[0] + parts[2]
        numbers = parts[1].astype(float).where(units == units[each[target[0]]]).to_numpy()[each]
    start, end = numbers[source[0]], numbers[target[0]]
    if start == end:
        return []
    times = (numbers[rows] - start) / (end - start)
    inside = rows[(times > 0) & (times < 1)]
    inside = inside[np.argsort((numbers[inside] - start) / (end - start), kind="stable")]
    groups = np.split(inside, np.flatnonzero(np.diff(numbers[inside])) + 1) if len(inside) else []
    labels = holder.text(column, np.array([group[0] for group in groups], np.intp))
    return [
        (label.removesuffix(".0"), float((numbers[group[0]] - start) / (end - start)), group)
        for label, group in zip(labels, groups, strict=True)
    ]


def by_column(table: Table, by: str) -> tuple[Table, int]:
    holder, columns = table.find([by], "by")
    if len(columns) != 1:
        raise InputError(f"{holder.name} has {len(columns)} values a row; by needs one.")
    return holder, columns[0]


def as_number(value: object) -> float:
    return float(to_numbers(pa.array([str(value).replace(",", ".")]), ".")[0])


def _few(rows: int) -> float:
    return max(FEW_ROWS, FEW_SHARE * rows)
